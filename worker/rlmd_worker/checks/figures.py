"""The figures in values and texts, and whether one of them rounds to another."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

_FIGURE = re.compile(r"(?<![\w.])(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(?:[eE]([-+]?\d{1,3}))?(?!\d)")
_CONSTANTS = {0.5, 0.25, 0.75, 0.05, 0.95, 0.99, 1.5, 1.96, 3.14, 180, 360, 365, 366, 1024, 3600}
_SCALES = (1, 100, 0.01, 1e-3, 1e-6, 1e-9, 1e3, 1e6, 1e9)
_SMALL_COUNT = 100


def figures_in(value: Any) -> Iterator[float]:
    """The size of each number in a JSON value, and of each one written in its texts."""
    match value:
        case bool() | None:
            return
        case int() | float():
            yield float(min(abs(value), 1e308))
        case str():
            for whole, fraction, exponent in _FIGURE.findall(value):
                yield min(float(f"{whole.replace(',', '')}{fraction}e{exponent or 0}"), 1e308)
        case dict():
            for pair in value.items():
                yield from figures_in(list(pair))
        case list():
            for item in value:
                yield from figures_in(item)


def is_commonplace(figure: float) -> bool:
    """A small count, a year, a power of ten or a well-known constant."""
    whole = figure.is_integer() and (figure <= _SMALL_COUNT or 1900 <= figure <= 2100)
    return whole or figure in _CONSTANTS or f"{figure:e}".startswith("1.000000e")


class Figures:
    """Figures that were seen, to look others up in."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._sorted_lists: list[list[float]] = []
        self.add(values)

    def add(self, values: Iterable[Any]) -> None:
        figures = sorted({figure for value in values for figure in figures_in(value)})
        # Only lists of like length are merged, so that a few more figures never sort them all.
        while self._sorted_lists and len(self._sorted_lists[-1]) <= 2 * len(figures):
            figures = sorted({*self._sorted_lists.pop(), *figures})
        self._sorted_lists.append(figures)

    def hold(self, figure: float, *, exactly: bool = False, has_unit: bool = True) -> bool:
        """Whether one rounds to `figure`, also as a percentage or in thousands or millions."""
        digits, _, exponent = f"{figure:.14e}".partition("e")
        significant = max(len(digits.replace(".", "").rstrip("0")), 2)
        slack = 0.5 * 10 ** (int(exponent) - significant + 1) * (1 + 1e-9)
        # Two bare digits at any of nine scales would match nearly anything.
        may_be_scaled = not exactly and (has_unit or significant > 2)
        for scale in _SCALES if may_be_scaled else [1]:
            for figures in self._sorted_lists:
                at = bisect_left(figures, (figure - slack) / scale)
                if at < len(figures) and figures[at] <= (figure + slack) / scale:
                    return True
        return False
