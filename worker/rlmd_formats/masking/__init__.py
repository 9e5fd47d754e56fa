"""Replacing the values of chosen columns with stand-ins, and putting the real ones back.

This module loads no parser, so the worker uses it too.
"""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from rlmd_formats.words import UNSPACED

PREFIX = "zqx"
# One word with no digit, so that no change of case, splitting or reading of figures alters it.
_LETTERS = "bcdfghjklmnprstv"
_AS_LETTERS = str.maketrans("0123456789abcdef", _LETTERS)
STAND_IN = re.compile(rf"{PREFIX}[{_LETTERS}]{{16}}", re.IGNORECASE | re.ASCII)
_CUT_STAND_IN = re.compile(
    rf"(?<![a-z0-9+/]){PREFIX}[{_LETTERS}]{{0,15}}(?![a-z0-9])", re.IGNORECASE | re.ASCII
)
_JOINED_STAND_IN = re.compile(
    rf"(?<=[^\W_{UNSPACED}])(?<!\\[nrt])(?<!\\u[0-9a-f]{{4}}){STAND_IN.pattern}"
    rf"|{STAND_IN.pattern}(?=[^\W_{UNSPACED}])",
    re.IGNORECASE,
)
DROPPED = "[masked]"
NOT_IN_PICTURES = (
    "Real values cannot be put into a picture, so it must show no stand-in. Label it otherwise, "
    "or make it a native chart in a workbook or deck."
)


class MaskError(ValueError):
    """Something that cannot be masked, or whose real values cannot be put back."""


@dataclass(frozen=True)
class Masker:
    """A mask's patterns, and the key of its stand-ins."""

    patterns: Mapping[str, str]
    key: str = field(default="", repr=False)

    def matching(self, column: str, is_grouped: bool = False) -> list[str]:
        """A name also matches by each dotted part, and by its own or its group's name alone."""
        names = [column, *column.split(".")]
        words = column.split() if is_grouped else []
        for cut in range(1, len(words)):
            names += [" ".join(words[:cut]), " ".join(words[cut:])]
        return [p for p in self.patterns if any(_matches(name, p) for name in set(names))]

    def action(self, column: str, is_grouped: bool = False) -> str | None:
        actions = {self.patterns[pattern] for pattern in self.matching(column, is_grouped)}
        return "drop" if "drop" in actions else "token" if actions else None

    def stand_in(self, text: str) -> str:
        digest = hashlib.blake2b(text.encode(), key=self.key.encode(), digest_size=8)
        return PREFIX + digest.hexdigest().translate(_AS_LETTERS)


def _matches(name: str, pattern: str) -> bool:
    """`Full Name` and `fullname` are one name, but `*_id` does not match `paid`."""
    name, pattern = _in_words(name), _in_words(pattern)
    if "* " in pattern or " *" in pattern:
        return fnmatchcase(name, pattern)
    return fnmatchcase(name.replace(" ", ""), pattern.replace(" ", ""))


def _in_words(name: str) -> str:
    """Only `*` is special in a pattern."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"(?:[^\W_]|\*)+", spaced.casefold()))


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a JSON value with each string changed, keys included."""
    if isinstance(value, dict):
        return {str(change(key)): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def stand_ins_in(texts: Iterable[str]) -> set[str]:
    return {found.lower() for text in texts for found in STAND_IN.findall(text)}


def damage_in(text: str) -> str | None:
    """A value that is joined to other letters could not be found again in a check's message."""
    if cut := _CUT_STAND_IN.search(text):
        return f"{cut[0]} is only part of a stand-in. Keep each one whole."
    if joined := _JOINED_STAND_IN.search(text):
        return f"{joined[0]} is joined to a letter or digit. Keep each stand-in a word by itself."
    return None


def shows_stand_ins(text: str) -> bool:
    return bool(STAND_IN.search(text) or _CUT_STAND_IN.search(text))


def with_values(text: str, values: Mapping[str, Any]) -> Any:
    """A stand-in by itself gives its value's own type. One that is not known stays."""
    if text.lower() in values:
        return values[text.lower()]
    return STAND_IN.sub(lambda found: str(values.get(found[0].lower(), found[0])), text)
