"""Ids that sort by age and cannot be guessed."""

import secrets
import time
from datetime import datetime


def new_id(kind: str) -> str:
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def first_id_at(kind: str, moment: datetime) -> str:
    """Sorts after every id made before `moment`."""
    return f"{kind}_{max(int(moment.timestamp() * 1e6), 0):014x}"
