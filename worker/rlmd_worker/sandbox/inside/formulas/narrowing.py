"""Cuts the empty columns off ranges that are matched against criteria.

The engine's time for these grows with the square of a range's width, however little it holds.
"""

from collections.abc import Mapping

from .cells import Area
from .plans import Part, arguments_of
from .references import Reference

BY_CRITERIA = frozenset({"SUMIF", "SUMIFS", "AVERAGEIF", "AVERAGEIFS", "COUNTIFS"})
_NARROW_ENOUGH = 32


def narrowed(parts: list[Part], row: int, column: int, widths: Mapping[int, int]) -> list[Part]:
    """The same formula for one cell. `widths` has each sheet's last used column."""
    parts = parts[:]
    for start in reversed(range(len(parts))):
        if isinstance(part := parts[start], str) and part[:-1] in BY_CRITERIA and part[-1] == "(":
            spans = arguments_of(parts, start)
            call = parts[start : spans[-1].stop + 1]
            parts[start : start + len(call)] = _narrowed_call(call, row, column, widths)
    return parts


def _narrowed_call(
    call: list[Part], row: int, column: int, widths: Mapping[int, int]
) -> list[Part]:
    name, spans = str(call[0])[:-1], arguments_of(call, 0)
    areas: dict[int, Area] = {}
    for span in [spans[0], *spans[1::2]] if name in ("SUMIFS", "AVERAGEIFS") else spans[::2]:
        if len(span) != 1 or not isinstance(reference := call[span.start], Reference):
            return call
        areas[span.start] = reference.at(row, column)
    sizes = [(a.bottom - a.top + 1, a.right - a.left + 1) for a in areas.values()]
    height, width = sizes[0]
    used = max(1, *(widths.get(a.sheet, 0) - a.left + 1 for a in areas.values()))
    # SUMIF and AVERAGEIF read their last range in the size of the first.
    if width <= used + _NARROW_ENOUGH or (name.endswith("IFS") and len(set(sizes)) > 1):
        return call
    kept, blank = call[:], call[:]
    for index, area in areas.items():
        kept[index] = Reference.to(area._replace(right=area.left + used - 1))
        beyond = area.left + used
        blank[index] = Reference.to(area._replace(left=beyond, bottom=area.top, right=beyond))
    if name != "COUNTIFS":
        return kept
    # The cells that were cut off all count, or none does.
    return ["(", *kept, f"+{height * (width - used)}*", *blank, ")"]
