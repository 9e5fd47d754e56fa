"""What a formula reads and calls, with its names and tables replaced by plain references."""

import re
from dataclasses import dataclass, field

from . import functions
from .book import Book
from .cells import COLUMNS, ROWS, Area, Cell
from .references import Reference, Unresolved, a1_reference, sheets_named, table_reference
from .tokens import shape, tokens

Part = str | Reference
_COMPARISONS = ("=", "<>", "<", ">", "<=", ">=")
_MAX_PARTS = 20_000  # Names that use names can multiply.
_MAX_NAME_DEPTH = 30
_EXTERNAL = re.compile(r"'?[^\[]*\[")


@dataclass(eq=False)
class Plan:
    """Shared by the copies of a formula down a column."""

    parts: list[Part] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)
    comparisons: list[tuple[list[Part], list[Part]]] = field(default_factory=list)
    opaque: bool = False  # It may read any cell.
    for_excel: bool = False  # The engine cannot be given it.
    intersects: bool = False  # Outside an array formula, Excel takes one cell of a range in it.
    spans: bool = False  # As in A1:INDEX(...), it may read between its references.
    resizes: list[tuple[Reference, Reference]] = field(default_factory=list)

    def reads(self, cell: Cell) -> list[Area]:
        _, row, column = cell
        areas = [reference.at(row, column) for reference in self.references]
        for model, resized in self.resizes:
            size, area = model.at(row, column), resized.at(row, column)
            bottom, right = area.top + size.bottom - size.top, area.left + size.right - size.left
            areas.append(area._replace(bottom=min(bottom, ROWS), right=min(right, COLUMNS)))
        if self.spans:
            for sheet in sorted({area.sheet for area in areas}):
                _, tops, lefts, bottoms, rights = zip(
                    *(area for area in areas if area.sheet == sheet), strict=True
                )
                areas.append(Area(sheet, min(tops), min(lefts), max(bottoms), max(rights)))
        return areas


def plan_formulas(book: Book) -> dict[Cell, Plan]:
    plans: dict[Cell, Plan] = {}
    by_origin: dict[Cell, Plan] = {}
    by_shape: dict[tuple[int, int, str], Plan] = {}
    for cell, (text, origin, _, _) in book.formulas.items():
        if origin not in by_origin:
            key = origin[0], origin[2], shape(text, origin[1])
            if key not in by_shape:
                by_shape[key] = _plan(book, text, origin)
            by_origin[origin] = by_shape[key]
        plans[cell] = by_origin[origin]
    return plans


def _plan(book: Book, text: str, origin: Cell) -> Plan:
    plan = Plan()
    try:
        _Expander(book, plan, origin[0]).add(text, origin)
        _inspect(plan)
    except Unresolved:
        plan.opaque = True
    plan.references = [part for part in plan.parts if isinstance(part, Reference)]
    plan.opaque |= not text or bool(plan.calls & functions.OPAQUE or plan.calls - functions.KNOWN)
    plan.for_excel |= plan.opaque or bool(plan.calls & functions.NEED_THE_FILE)
    return plan


@dataclass
class _Expander:
    book: Book
    plan: Plan
    sheet: int
    depth: int = 0

    def add(self, text: str, origin: Cell) -> None:
        parts = self.plan.parts
        for token in tokens(text):
            kind, sheet = token.lastgroup, token["sheet"]
            if sheet == "#REF" or kind == "error":
                parts.append(token["error"] or "#REF!")
            elif sheet and not sheet.startswith("[0]") and _EXTERNAL.match(sheet):
                self.plan.for_excel = True  # No edit here changes another workbook.
                parts.append("(" if kind == "call" else token[0])
            elif kind == "area":
                self._add_area(token["area"], sheet, origin)
            elif kind == "table":
                parts.append(table_reference(self.book, token["table"]))
            elif kind == "name":
                self._add_name(token["name"], sheet)
            elif kind == "call":
                self._add_call(token["call"])
            elif kind != "space":
                parts.append(token[0])

    def _add_area(self, text: str, written_sheet: str | None, origin: Cell) -> None:
        sheets = sheets_named(self.book, written_sheet) if written_sheet else [self.sheet]
        for sheet in sheets:
            reference = a1_reference(text, sheet, origin)
            if reference is None:
                self._add_name(text, written_sheet)
                return
            # A 3-D reference becomes one argument for each sheet.
            self.plan.parts += [reference] if sheet == sheets[0] else [";", reference]

    def _add_call(self, written: str) -> None:
        name = re.sub(r"^(_XLFN\.|_XLWS\.)+", "", written.upper())
        if name.startswith("_XLPM."):
            self.plan.parts.append(f"{written}(")
        elif name not in functions.KNOWN and (None, written.lower()) in self.book.names:
            self._add_name(written, None)
            self.plan.parts.append("(")
            self.plan.for_excel = True
        else:
            self.plan.calls.add(name)
            self.plan.parts.append(f"{name}(")

    def _add_name(self, written: str, written_sheet: str | None) -> None:
        name, parts = written.lower(), self.plan.parts
        if name in ("true", "false") or name.startswith("_xlpm."):
            parts.append(written)
            return
        scope = self.sheet
        if written_sheet and written_sheet != "[0]":
            scope = sheets_named(self.book, written_sheet)[0]
        text = self.book.names.get((scope, name)) or self.book.names.get((None, name))
        if text is None:
            parts.append(table_reference(self.book, name))
            return
        if self.depth > _MAX_NAME_DEPTH or len(parts) > _MAX_PARTS:
            raise Unresolved
        start = len(parts)
        _Expander(self.book, self.plan, self.sheet, self.depth + 1).add(text, (self.sheet, 1, 1))
        if len(parts) > start + 1:
            parts[start:] = ["(", *parts[start:], ")"]


@dataclass
class _Call:
    name: str
    forces_arrays: bool
    opened: int
    start: int  # Of the current argument.
    position: int = 0
    comparison: int | None = None
    first: Reference | None = None


def _inspect(plan: Plan) -> None:
    """Looks at each part in its place among the brackets."""
    parts = plan.parts
    calls = [_Call("", False, -1, 0)]
    for index, part in enumerate(parts):
        call = calls[-1]
        if isinstance(part, Reference):
            _inspect_reference(plan, call, index, part)
        elif part.endswith("("):
            name = part[:-1]
            inherited = call.forces_arrays and name not in functions.CHOOSERS
            calls.append(_Call(name, inherited or name in functions.FORCE_ARRAYS, index, index + 1))
        elif part in (",", ";", ")"):
            _end_argument(plan, call, index)
            if part == ")":
                if len(calls) == 1:
                    raise Unresolved
                calls.pop()
                if call.name in functions.RETURN_ARRAYS:
                    plan.intersects |= not _takes_many(parts, calls[-1], call.opened, index)
        elif part in _COMPARISONS:
            call.comparison = index
        else:
            plan.spans |= part == ":"
            plan.for_excel |= part in ("#", "@", ":")
    if len(calls) > 1:
        raise Unresolved
    _end_argument(plan, calls[0], len(parts))


def _end_argument(plan: Plan, call: _Call, index: int) -> None:
    parts = plan.parts
    if call.comparison is not None:
        sides = parts[call.start : call.comparison], parts[call.comparison + 1 : index]
        plan.comparisons.append(sides)
    mark = parts[index] if index < len(parts) else ""
    if mark == ";":
        plan.for_excel |= call.name not in functions.AGGREGATES
        parts[index] = ","
    plan.for_excel |= mark == "," and not call.name  # A union, which the engine lacks.
    call.start, call.position, call.comparison = index + 1, call.position + 1, None


def _inspect_reference(plan: Plan, call: _Call, index: int, reference: Reference) -> None:
    plan.for_excel |= index > 0 and isinstance(plan.parts[index - 1], Reference)  # A1:B2 B1:C2
    if not reference.is_cell:
        plan.intersects |= not _takes_many(plan.parts, call, index, index)
    if call.name in ("SUMIF", "AVERAGEIF", "LOOKUP"):
        # Their last range is read in the size of the one that is searched.
        if call.position == (1 if call.name == "LOOKUP" else 0):
            call.first = reference
        elif call.position == 2 and call.first:
            plan.resizes.append((call.first, reference))


def _takes_many(parts: list[Part], call: _Call, first: int, last: int) -> bool:
    is_argument = first == call.start and parts[last + 1 : last + 2] in ([","], [";"], [")"])
    return call.forces_arrays or (is_argument and functions.takes_range(call.name, call.position))
