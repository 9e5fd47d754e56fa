"""Whether two solutions of one task give the same answer."""

import math
import re
from decimal import Decimal
from typing import Any

from rlmd_worker.checks.figures import Figures, figures_in, is_commonplace

WORDS_OF_A_LABEL = 12
"""A longer text is prose, which no two writers word alike, so only its figures are compared."""


def can_compare(value: Any) -> bool:
    if isinstance(value, dict | list) and value:
        return any(map(can_compare, value.values() if isinstance(value, dict) else value))
    return not _is_prose(value) or bool(_figures(value))


def agree(first: Any, second: Any) -> bool:
    match first, second:
        case (bool(), _) | (_, bool()):
            return first is second
        case int(), int():
            return bool(first == second)
        case int() | float(), int() | float():
            return _agree_as_rounded(first, second)
        case dict(), dict():
            return first.keys() == second.keys() and all(agree(first[k], second[k]) for k in first)
        case list(), list():
            return len(first) == len(second) and all(map(agree, first, second))
        case str(), _ if not can_compare(first):
            return True
        case str(), str() if _is_prose(first) or _is_prose(second):
            return _agree_as_prose(first, second)
        case str(), str():
            return bool(first.casefold().split() == second.casefold().split())
    return first is None and second is None


def _agree_as_rounded(first: float, second: float) -> bool:
    """One may have been rounded, but to no less than two decimals and one part in a thousand."""
    first, second = (float(max(-1e308, min(each, 1e308))) for each in (first, second))
    decimals = min(-int(Decimal(repr(each)).as_tuple().exponent) for each in (first, second))
    rounding = 0.5000001 * 10.0 ** -max(decimals, 2)
    is_rounded = abs(first - second) <= rounding and math.isclose(first, second, rel_tol=1e-3)
    return is_rounded or math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)


def _agree_as_prose(first: str, second: str) -> bool:
    """One may say more than the other, but each figure of the briefer must be in it."""
    fewer, more = sorted((_figures(first), _figures(second)), key=len)
    if not fewer:
        label, prose = sorted((first, second), key=len)
        words = r"\s+".join(map(re.escape, label.split()))
        return not _is_prose(label) and bool(words and re.search(rf"(?i)\b{words}(?!\w)", prose))
    return all(any(_is_same_figure(mine, other) for other in more) for mine in fewer[:200])


def _is_same_figure(one: float, other: float) -> bool:
    if any(figure.is_integer() and is_commonplace(figure) for figure in (one, other)):
        return abs(one - other) <= 0.5  # A count of 37 is not 3,712 in hundreds.
    return Figures([one]).hold(other) or Figures([other]).hold(one)


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > WORDS_OF_A_LABEL


def _figures(text: str) -> list[float]:
    """Not years, which two different answers to one question share."""
    figures = set(figures_in(text))
    return sorted(each for each in figures if not (each.is_integer() and 1900 <= each <= 2100))[
        :1000
    ]
