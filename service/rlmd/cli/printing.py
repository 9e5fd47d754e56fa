"""Printing what models, files and other people wrote."""

import json
import re
from typing import Any


def inert(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))
