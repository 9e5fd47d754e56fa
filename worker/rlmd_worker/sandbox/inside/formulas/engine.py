"""Calculation by formualizer, which is given plain values and references but never the file."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import formualizer
from openpyxl.utils.cell import get_column_letter

from .book import Book
from .cells import COLUMNS, ROWS, Cell, Error, Value
from .plans import Part, Plan

ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
_KINDS = {code: kind for kind, code in ERRORS.items()}
# Excel compares at 15 digits and the engine exactly, so they disagree on such near ties.
_NEAR_TIE = (
    "IFERROR(SUMPRODUCT(ISNUMBER({0})*(({0})<>({1}))"
    "*IFERROR(ABS(({0})-({1}))<=ABS({0})*1E-14+1E-10,0)),0)"
)


def can_read(value: Value) -> bool:
    return not isinstance(value, Error) or value.code in _KINDS


@cache
def has_function(name: str) -> bool:
    workbook = _workbook(dates_from_1904=False)
    workbook.add_sheet("S")
    workbook.set_formula("S", 1, 1, f"={name}()")
    result = workbook.evaluate_cell("S", 1, 1)
    return not (isinstance(result, dict) and result["kind"] == "Name")


def calculate(book: Book, plans: Mapping[Cell, Plan], *, apart: bool) -> dict[Cell, Value]:
    """Values of the given formulas, leaving out any that the engine fails on.

    All other cells are constants. With `apart`, each formula reads stored values only, even
    those of the other given formulas, so one wrong result does not spread.
    """
    if not plans:
        return {}
    try:
        return _calculate(book, plans, "R" if apart else "S")
    except BaseException as error:  # A Rust panic is no Exception.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            return {}
        raise


def _calculate(book: Book, plans: Mapping[Cell, Plan], home: str) -> dict[Cell, Value]:
    workbook = _workbook(book.dates_from_1904)
    for sheet in range(len(book.sheets)):
        for kind in "SRT":  # Stored values, results apart from them, and tests for ties.
            workbook.add_sheet(f"{kind}_{sheet}")
    read = {reference.sheet for plan in set(plans.values()) for reference in plan.references}
    _load(
        workbook,
        (
            (cell, value)
            for cell, value in book.values.items()
            if cell[0] in read and (home == "R" or cell not in plans)
        ),
    )
    ties = {plan: _tie_tests(plan) if home == "S" else [] for plan in set(plans.values())}
    for (sheet, row, column), plan in plans.items():
        workbook.set_formula(f"{home}_{sheet}", row, column, f"={_text(plan.parts, row, column)}")
        if ties[plan]:
            tests = (
                _NEAR_TIE.format(_text(left, row, column), _text(right, row, column))
                for left, right in ties[plan]
            )
            workbook.set_formula(f"T_{sheet}", row, column, f"={'+'.join(tests)}")
    workbook.evaluate_all()
    results = {}
    for cell, plan in plans.items():
        sheet, row, column = cell
        value = _value(workbook.get_value(f"{home}_{sheet}", row, column))
        if ties[plan] and workbook.get_value(f"T_{sheet}", row, column) != 0:
            continue
        if value is not None:
            results[cell] = value
    spills = {cell for cell in results if _spills(workbook, home, cell, plans)}
    if spills and home == "S":  # What they spilled may have been read, so start again.
        return _calculate(book, {c: p for c, p in plans.items() if c not in spills}, home)
    return {cell: value for cell, value in results.items() if cell not in spills}


def _workbook(dates_from_1904: bool) -> Any:
    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False
    settings.cycle_detection = "static"
    settings.date_system = "1904" if dates_from_1904 else "1900"
    config = formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
    workbook = formualizer.Workbook(config=config)
    workbook.set_temporal_egress("serial")
    return workbook


def _load(workbook: Any, values: Iterable[tuple[Cell, Value]]) -> None:
    for (sheet, row, column), value in values:
        if isinstance(value, Error):
            given = {"type": "Error", "kind": _KINDS.get(value.code, "Name")}
            workbook.set_value(f"S_{sheet}", row, column, given)
        else:
            workbook.set_value(f"S_{sheet}", row, column, value)


def _tie_tests(plan: Plan) -> list[tuple[list[Part], list[Part]]]:
    def is_text(side: list[Part]) -> bool:
        return len(side) == 1 and isinstance(side[0], str) and side[0].startswith('"')

    return [sides for sides in plan.comparisons if not any(map(is_text, sides))]


def _text(parts: list[Part], row: int, column: int) -> str:
    pieces: list[str] = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        sheet, top, left, bottom, right = part.at(row, column)
        first, last = get_column_letter(left), get_column_letter(right)
        # The engine's INDEX ends an open range at its last used cell.
        may_be_open = pieces[-1:] != ["INDEX("]
        if top == bottom and left == right:
            pieces.append(f"S_{sheet}!{first}{top}")
        elif may_be_open and (top, bottom) == (1, ROWS):
            pieces.append(f"S_{sheet}!{first}:{last}")
        elif may_be_open and (left, right) == (1, COLUMNS):
            pieces.append(f"S_{sheet}!{top}:{bottom}")
        else:
            pieces.append(f"S_{sheet}!{first}{top}:{last}{bottom}")
    return "".join(pieces)


def _spills(workbook: Any, home: str, cell: Cell, plans: Mapping[Cell, Plan]) -> bool:
    sheet, row, column = cell
    if (sheet, row + 1, column) in plans and (sheet, row, column + 1) in plans:
        return False
    address = f"{home}_{sheet}!{get_column_letter(column)}{row}"
    return workbook.inspect_cell(address, include_values=False).cell.spill is not None


def _value(result: object) -> Value | None:
    if isinstance(result, bool | str):
        return result
    if isinstance(result, int | float):
        return float(result) if math.isfinite(result) else None
    if isinstance(result, dict) and result.get("kind") in ERRORS:
        return Error(ERRORS[result["kind"]])
    return None
