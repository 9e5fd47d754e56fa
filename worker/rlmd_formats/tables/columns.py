"""Gives each column of text its type, judging by all of its cells."""

import re
import unicodedata
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmd_formats.personal import judge, scrub
from rlmd_formats.wording import quoted

from .calendars import may_be_buddhist, note_buddhist_years, with_gregorian_years
from .dates import convert_dates, is_date
from .marks import may_be_marked, with_ascii_digits, without_marks
from .numbers import KeptAsText, Numbers, is_number, is_unread_amount
from .reading import Notes, sample_of
from .shapes import PLACEHOLDERS, filled_in, is_ascii, plain_values, replaced, shapes_of

TEXT = pa.large_string()
MANY_ROWS = 100_000
_NULL = pa.scalar(None, TEXT)
_STR = pd.StringDtype("pyarrow", np.nan)
_PROBED = 16
_DIGIT = re.compile("[0-9]")
_KINDS: dict[str, Callable[[str], bool]] = {
    "numbers": is_number,
    "dates": is_date,
    "booleans": lambda shape: shape.lower() in ("true", "false"),
}
_COMBINING = r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]"


@dataclass
class Dialect:
    """What the file says about its numbers."""

    separator: str = ","
    native: Collection[int] = ()  # Columns with numbers that were not text, so have decimal points.
    missing: str | None = None  # A number that stands for no value.
    decimal: str | None = None  # The decimal mark, where it is known.
    marks: frozenset[str] = frozenset()  # Those that the titles and footnotes explain.
    wording: str = ""  # Some of its text, which shows its script.


@dataclass
class _Survey:
    """A column in which every cell is of one kind, or a placeholder."""

    kind: str
    column: Any
    shapes: list[str]
    absent: Any
    marks: list[str] = field(default_factory=list)  # Footnote marks that were taken off.
    numbers: Numbers = field(init=False)

    def __post_init__(self) -> None:
        self.numbers = Numbers.of(self.shapes if self.kind == "numbers" else [])


def type_columns(
    names: list[str], columns: list[Any], dialect: Dialect, notes: Notes
) -> dict[str, Any]:
    typed = (
        dict.fromkeys(names) if dialect.missing else dict(zip(names, _plain(columns), strict=True))
    )
    first_cells = [cell for column in columns[:_PROBED] for cell in column[:_PROBED].to_pylist()]
    dialect = replace(dialect, wording=" ".join([dialect.wording, *names[:100], *first_cells]))
    typed |= {name: None for name in names if may_be_buddhist(typed[name], dialect.wording)}
    surveys: dict[int, _Survey] = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        if typed[name] is None and (survey := _survey(name, column, dialect.marks, notes)):
            surveys[position] = survey
    settled = {
        frozenset(survey.shapes): survey.numbers
        for position, survey in surveys.items()
        if len(survey.numbers.marks) == 1 and position not in dialect.native
    }
    others = list(settled.values())
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        if position in surveys:
            own = replace(dialect, decimal=".") if position in dialect.native else dialect
            try:
                typed[name] = _convert(name, surveys.pop(position), own, others, notes)
            except KeptAsText as reason:
                notes.about(name, str(reason), "kept_as_text" if reason.warn else None)
        if typed[name] is None:
            typed[name] = _as_text(name, column, notes)
        note_buddhist_years(name, typed[name], notes)
    return typed


def _plain(columns: list[Any]) -> list[Any]:
    if not columns or len(columns[0]) < MANY_ROWS:
        return list(map(plain_values, columns))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(plain_values, columns))


def _survey(name: str, column: Any, declared: frozenset[str], notes: Notes) -> _Survey | None:
    probe = _probe(column)
    column = with_ascii_digits(column, probe)
    if not _may_be_typed(column):
        if any(probe) and all(map(is_unread_amount, filter(None, probe))):
            notes.about(
                name, "kept as TEXT, as the units of its numbers are unknown", "kept_as_text"
            )
        return None
    shapes, which = shapes_of(column)
    odd_shapes = [shape for shape in shapes if not is_number(shape) or shape.startswith("(")]
    if any(may_be_marked(shape) for shape in odd_shapes if shape.lower() not in PLACEHOLDERS):
        try:
            bare, marks = without_marks(column, declared)
        except KeptAsText as reason:
            notes.about(name, str(reason), "kept_as_text")
            return None
        survey = _survey_shapes(name, bare, *shapes_of(bare), Notes()) if marks else None
        if survey and survey.kind == "numbers":
            return replace(survey, marks=marks)
    return _survey_shapes(name, column, shapes, which, notes)


def _survey_shapes(
    name: str, column: Any, shapes: list[str], which: Any, notes: Notes
) -> _Survey | None:
    counts = np.bincount(which)
    absent = np.array([shape.lower() in PLACEHOLDERS for shape in shapes])
    present = [shape for shape, gone in zip(shapes, absent, strict=True) if not gone]
    commonest = [shapes[at] for at in np.argsort(-counts) if not absent[at]][:_PROBED]
    for kind, fits in _KINDS.items():
        if any(map(fits, commonest)):
            odd = ~absent & ~np.array([fits(shape) for shape in shapes])
            if not odd.any():
                return _Survey(kind, column, present, absent[which] if absent.any() else None)
            if counts[odd].sum() * 2 <= counts[~absent].sum():
                others = f"{counts[odd].sum():,} not"
                if not judge(name, sample_of(column)):
                    examples = column.filter(odd[which]).unique()[:3].to_pylist()
                    others += f", such as {quoted([scrub(text) for text in examples], 3, 30)}"
                notes.about(name, f"kept as TEXT: mostly {kind}, but {others}", "kept_as_text")
    return None


def _probe(column: Any) -> list[str]:
    ends = [column] if len(column) <= 2 * _PROBED else [column[:_PROBED], column[-_PROBED:]]
    return [cell for end in ends for cell in end.to_pylist()]


def _may_be_typed(column: Any) -> bool:
    """A quick look, so that free text is not shaped."""
    if not len(column):
        return False
    shapes = {_DIGIT.sub("9", cell) for cell in _probe(column) if cell.lower() not in PLACEHOLDERS}
    if not shapes:
        filled = column.filter(pc.binary_length(column).to_numpy() > len("null"))
        return not 0 < len(filled) < len(column) or _may_be_typed(filled)
    return any(fits(shape) for shape in shapes if len(shape) < 400 for fits in _KINDS.values())


def _convert(
    name: str, survey: _Survey, dialect: Dialect, others: list[Numbers], notes: Notes
) -> Any:
    column = survey.column
    markers: list[str] = []
    if survey.absent is not None:
        markers = [cell for cell in column.filter(survey.absent).unique().to_pylist() if cell]
        column = pc.if_else(survey.absent, _NULL, column)
    done: list[str] = []
    if survey.kind == "numbers":
        survey.numbers.refuse_codes(name, column)
        survey.numbers.refuse_unclear_signs(others)
        survey.numbers.refuse_unclear_triangles(dialect.wording)
        mark = dialect.decimal or survey.numbers.decimal_mark(column, dialect.separator, others)
        if mark not in survey.numbers.marks:
            raise KeptAsText(f"kept as TEXT, as not all its numbers have the decimal mark {mark!r}")
        values, done = survey.numbers.convert(column, mark)
        if dialect.missing and (declared := values == float(dialect.missing)).any():
            values = np.where(declared, np.nan, values)
            markers.append(dialect.missing)
    elif survey.kind == "dates":
        on_years = Notes()
        column = with_gregorian_years(name, column, dialect.wording, on_years)
        values, done = convert_dates(column, survey.shapes)
        notes.add(on_years)
    else:
        values = as_booleans(pc.equal(pc.ascii_lower(column), "true"))
    if markers:
        notes.about(name, f"{quoted(sorted(markers), 5)} read as missing values", "missing_values")
    if survey.marks:
        text = (
            f"the marks {quoted(survey.marks, 5)} were taken off, and one alone is a missing value"
        )
        notes.about(name, text, "footnote_marks")
    if done:
        notes.about(name, ", ".join(done))
    # Arrow lends its memory for reading only.
    return np.require(values, requirements="W") if isinstance(values, np.ndarray) else values


def as_booleans(column: Any) -> Any:
    return pd.array(column.to_pylist(), "boolean") if column.null_count else column.to_numpy()


def _as_text(name: str, column: Any, notes: Notes) -> Any:
    blank = ~filled_in(column)
    if len(column) and blank.all():
        return np.full(len(column), np.nan)
    if blank.any():
        column = pc.if_else(blank, _NULL, column)
    plain = is_ascii(column)
    if not plain and pc.any(pc.match_substring_regex(column, _COMBINING)).as_py():
        texts = column.unique().drop_null()
        composed = [unicodedata.normalize("NFC", text) for text in texts.to_pylist()]
        column = replaced(column, texts, composed)
        notes.about(name, "accents composed (Unicode NFC)")
    return pd.arrays.ArrowStringArray(column, dtype=_STR)
