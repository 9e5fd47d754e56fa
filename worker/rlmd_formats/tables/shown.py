"""A sheet's cells as they are shown, where that says more than their stored values."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

from rlmd_formats.wording import first_few, quoted
from rlmd_formats.xlsx.references.areas import COLUMNS, Area

from .numbers import CURRENCY
from .reading import Notes
from .shapes import FIGURE

_PREFIX = re.compile(rb"<(\w+:)worksheet\b")
_UNCALCULATED = re.compile(rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v></v>)?</c>")
_EMPTY_TEXT = re.compile(rb't="str"[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)</c>')
_HIDDEN = re.compile(rb"""<(row|col) ([^>]*hidden="(?:1|true)"[^>]*)""")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_ESCAPE = re.compile("_x00[01][0-9A-Fa-f]_")
_PADDED = re.compile(r"[A-Z-]*0[0 -]*0")
_SCANNED_CHUNKS = 64  # For a preview.


@dataclass
class Looks:
    """What a sheet of any format holds besides values. The places of `formats` count from 0."""

    formats: dict[tuple[int, int], str] = field(default_factory=dict)
    merged: list[Area] = field(default_factory=list)
    hidden_rows: list[str] = field(default_factory=list)  # As the sheet names them.
    hidden_columns: list[str] = field(default_factory=list)
    uncalculated: int = 0

    def set_format(self, row: int, column: int, code: str) -> None:
        if any(_read_format(code)):
            self.formats[row, column] = code


def open_xml(sheet: Any) -> Any:
    """A read-only sheet's XML as a stream. openpyxl has no public name for it."""
    return sheet._get_source()


def shown_rows(sheet: Any, notes: Notes, most: int | None = None) -> list[list[Any]]:
    """The rows of a read-only sheet from A1 on: all of them, or the first `most`."""
    rows: list[list[Any]] = []
    looks = Looks()
    for cells in itertools.islice(sheet.iter_rows(), most):
        row = [cell.value for cell in cells]
        for at, value in enumerate(row):
            if type(value) is str and "_x00" in value:
                text = _ESCAPE.sub(lambda escape: unescape(escape[0]), value)
                row[at] = text.replace("\r\n", "\n")
            elif type(value) in (int, float):
                looks.set_format(len(rows), at, _format_of(cells[at]))
        rows.append(row)
    with open_xml(sheet) as source:
        scan_xml(source, looks, _SCANNED_CHUNKS if most else None)
    show(rows, looks, notes)
    return rows


def show(rows: list[list[Any]], looks: Looks, notes: Notes) -> None:
    """Changes `rows`, which start at A1, to what the sheet shows."""
    money: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for (index, at), code in looks.formats.items():
        value = rows[index][at] if index < len(rows) and at < len(rows[index]) else None
        padding, currency = _read_format(code)
        if currency and type(value) in (int, float):
            money[at][currency].append(index)
        elif padding and type(value) is int and value >= 0:
            rows[index][at] = _padded(value, padding)
    for at, currencies in money.items():
        if len(currencies) > 1:
            _name_currencies(rows, at, currencies, notes)
    if looks.uncalculated:
        message = f"Formulas with no stored value are empty here ({looks.uncalculated:,})"
        notes.warn("uncalculated_formulas", message, "Compute them yourself")
    for places, what in (
        (looks.hidden_rows, "Hidden or filtered-out rows"),
        (looks.hidden_columns, "Hidden columns"),
    ):
        if places:
            notes.warn("hidden_rows", f"{what} of the sheet are included: {first_few(places, 10)}")
    _fill_merged(rows, looks.merged, notes)


def _format_of(cell: Any) -> str:
    try:
        return str(cell.number_format)
    except IndexError:  # Some writers name a style that they leave out.
        return "General"


@lru_cache(maxsize=1024)
def _read_format(code: str) -> tuple[str, str]:
    """A number format's pattern of fixed digits, as in `00000`, and its currency."""
    positive = code.partition(";")[0]
    named = re.search(r"\[\$([^\]-]+)", positive)
    plain = re.sub(r'\[.*?\]|[_*].|["\\]', "", positive)
    symbol = re.search(CURRENCY, plain)
    currency = named[1].strip() if named else symbol[0] if symbol else ""
    return plain if _PADDED.fullmatch(plain) else "", currency


def _padded(number: int, pattern: str) -> str:
    digits = str(number).zfill(pattern.count("0"))
    extra = len(digits) - pattern.count("0") + 1
    return pattern.replace("0", "{}").format(digits[:extra], *digits[extra:])


def _name_currencies(
    rows: list[list[Any]], at: int, currencies: dict[str, list[int]], notes: Notes
) -> None:
    for currency, indexes in currencies.items():
        for index in indexes:
            rows[index][at] = f"{rows[index][at]} {currency}"
    notes.warn(
        "mixed_currencies",
        f"The amounts in column {get_column_letter(at + 1)} are in different currencies "
        f"({first_few(sorted(currencies), 6)}), so they have no one sum",
    )


def scan_xml(source: IO[bytes], looks: Looks, chunks: int | None = None) -> None:
    """Finds what is hidden, merged or without a stored value in an .xlsx sheet."""
    rest, prefix = b"", None
    hidden = {b"row": looks.hidden_rows, b"col": looks.hidden_columns}
    for chunk in itertools.islice(iter(lambda: source.read(2**20), b""), chunks):
        text = rest + chunk
        if prefix := prefix or _PREFIX.search(text, 0, 1000):  # Some writers give each tag one.
            text = text.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
        rows, end, rest = text.rpartition(b"</row>")
        looks.uncalculated += len(_UNCALCULATED.findall(rows + end))
        looks.uncalculated -= len(_EMPTY_TEXT.findall(rows))
        for kind, attributes in _HIDDEN.findall(rows) if b"hidden" in rows else ():
            hidden[kind].append(_place(attributes.decode()))
    looks.merged += [Area.parse(cells.decode()) for cells in _MERGED.findall(rest)]


def _place(attributes: str) -> str:
    found = dict(re.findall(r'\b(r|min|max)="([1-9]\d*)"', attributes))
    ends = [
        get_column_letter(min(int(found[end]), COLUMNS)) for end in ("min", "max") if end in found
    ]
    return " to ".join(dict.fromkeys(ends)) or str(found.get("r", "one"))


def _fill_merged(rows: list[list[Any]], merged: list[Area], notes: Notes) -> None:
    """A label holds for each row that it spans. An amount does not, as sums would repeat it."""
    unfilled = []
    for area in merged:
        top, left, bottom = area.top, area.left, area.bottom
        row = rows[top - 1] if top <= len(rows) else []
        value = row[left - 1] if left <= len(row) else None
        if top == bottom or value is None:
            continue
        is_first = all(cell is None for cell in row[: left - 1])
        is_amount = isinstance(value, int | float) or FIGURE.fullmatch(str(value))
        if is_amount and not is_first:
            unfilled.append(str(area))
            continue
        for below in rows[top:bottom]:
            if any(cell is not None for cell in below):  # A tall cell makes no row of its own.
                below += [None] * (left - len(below))
                below[left - 1] = value
    if unfilled:
        message = f"An amount in merged cells counts once, in its first row: {quoted(unfilled, 6)}"
        notes.warn("merged_cells", message)
