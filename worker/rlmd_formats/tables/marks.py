"""Cells that are numbers once their footnote marks are off and their digits are ASCII."""

import re
import unicodedata
from typing import Any

from .numbers import MEASURE, KeptAsText
from .shapes import PLACEHOLDERS, replaced

_SYMBOL = r"\*{1,3}|[†‡§]|[¹²³⁴⁵⁶⁷⁸⁹]|\(\w{1,2}\)|\[\w{1,2}\]"
_LETTERS = "[A-Za-z]{1,2}"
_MARKED = re.compile(rf"(.*[\d%:])(?: ?({_SYMBOL})| ?({_LETTERS}))")
_DECLARED = re.compile(
    rf"(?:^|[:;,.|] )({_SYMBOL}|[a-z]{{1,2}}(?= )|[A-Z]{{1,2}}(?= ?[=:|] ?))[ =:|-]*[^\W\d]"
)
_BRACKETED = re.compile(r"\([\d.,]+\)")
_FOREIGN_DIGIT = re.compile(r"(?![0-9])\d")
_ARABIC_MARKS = str.maketrans("\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}", ".,")


def declared_marks(remarks: list[str]) -> frozenset[str]:
    """The marks that lines around a table explain, as in `(4) Withheld` and `p provisional`."""
    return frozenset(mark for remark in remarks for mark in _DECLARED.findall(remark))


def with_ascii_digits(column: Any, probe: list[str]) -> Any:
    if not any(map(_FOREIGN_DIGIT.search, probe)):
        return column
    texts = column.unique()
    plain = [
        _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text))
        for text in texts.to_pylist()
    ]
    return replaced(column, texts, [text.translate(_ARABIC_MARKS) for text in plain])


def may_be_marked(shape: str) -> bool:
    return bool(_MARKED.fullmatch(shape) or re.fullmatch(f"{_SYMBOL}|{_LETTERS}", shape))


def without_marks(column: Any, declared: frozenset[str]) -> tuple[Any, list[str]]:
    """The column, and the marks taken off. A mark with no number leaves a blank."""
    texts = column.unique()
    cells = texts.to_pylist()
    matches = [_MARKED.fullmatch(cell) for cell in cells]
    # Unexplained letters are flags only on a few decimals: 12 a is a house, and 5 m a length.
    flagged = [match for match in matches if match and match[3]]
    are_flags = len(flagged) * 2 <= len(cells) and all(
        re.fullmatch(r"(.*[.,]\d+|:) [a-z]+", match[0])
        and not re.fullmatch(f"{MEASURE}|k|l|t", match[3])
        for match in flagged
    )
    marks, bare = set(), []
    for cell, match in zip(cells, matches, strict=True):
        is_symbol = re.fullmatch(_SYMBOL, cell) and not _BRACKETED.fullmatch(cell)
        if (cell in declared or is_symbol) and cell.lower() not in PLACEHOLDERS:
            marks.add(cell)
            bare.append("")
        elif match and _is_mark(match, declared, are_flags):
            marks.add(match[2] or match[3])
            bare.append(match[1])
        else:
            bare.append(cell)
    if any(map(_BRACKETED.fullmatch, marks & set(cells))) and any(map(_BRACKETED.fullmatch, bare)):
        raise KeptAsText("kept as TEXT, as its brackets may mean footnotes or negative numbers")
    return replaced(column, texts, bare), sorted(marks)


def _is_mark(match: re.Match[str], declared: frozenset[str], are_flags: bool) -> bool:
    if (match[2] or match[3]) in declared:
        return True
    # In 34 (2), the brackets may hold a second number.
    return not re.fullmatch(r"\((\d|\w\w)\)", match[2]) if match[2] else are_flags
