"""Text whose columns are lined up with spaces, as in printed reports."""

import itertools
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from . import delimited
from .reading import AUTOMATIC, Notes, Options, Reading, TableError, refuse_other_formats
from .shapes import FIGURE
from .sheets import read_cells
from .source import load

_RULE = re.compile(r"[-=_─═+ ]*[-=_─═]{3}[-=_─═+ ]*")
_GAP = re.compile(r"\S {2,}\S")
_UNPRINTED = re.compile(r"\f|\x1b\[[\d;]*m")  # Page breaks and a terminal's colours.
_LINES_JUDGED = 200
_MOST_TITLES = 5
_SECOND_HALF = "\0"  # Of a character that is two columns wide.


def read(path: Path, sample: bool, options: Options = AUTOMATIC) -> Reading:
    """Text that is not lined up is read as a CSV is."""
    refuse_other_formats(path)
    if not is_lined_up(path, options):
        return delimited.read(path, sample, options)
    notes = Notes()
    source = load(path, notes, sample, encoding=options.encoding)
    lines = _lines(source.data)
    starts = _column_starts(lines)
    if not source.data.isascii():
        # Some programs pad to a count of characters, and others to the width on a screen.
        widened = [_widened(line) for line in lines]
        if len(by_width := _column_starts(widened)) > len(starts):
            lines, starts = widened, by_width
    if len(starts) < 2:
        raise TableError("Its columns do not stay lined up. Use pandas.read_fwf with colspecs.")
    notes.facts.append(f"Fixed-width columns, which start at the characters {starts}")
    rows = _rows(lines, starts)
    _refuse_crooked_rows(rows)
    reading = read_cells(rows, notes, source.sampled, options)
    return replace(reading, total_rows=round(len(reading.frame) / source.share))


def is_lined_up(path: Path, options: Options = AUTOMATIC) -> bool:
    """Whether most lines have gaps, and no separator that they all share."""
    source = load(path, Notes(), sample=True, encoding=options.encoding)
    lines = _lines(source.data[: 2**18])[:_LINES_JUDGED]
    lines = [line for line in lines if line and not _RULE.fullmatch(line)]
    gapped = [line for line in lines if _GAP.search(line)]
    if len(gapped) < 2 or len(gapped) * 2 < len(lines) or any("\t" in line for line in gapped):
        return False
    unfigured = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in gapped]
    return not any(all(mark in line for line in unfigured) for mark in ",;|")


def _lines(data: bytes) -> list[str]:
    text = _UNPRINTED.sub("", data.decode(errors="replace")).replace("\xa0", " ")
    return [line.rstrip() for line in re.split(r"\r\n?|\n", text)]


def _widened(line: str) -> str:
    return "".join(
        each + _SECOND_HALF if unicodedata.east_asian_width(each) in "WF" else each for each in line
    )


def _column_starts(lines: list[str]) -> list[int]:
    """From a rule under the header that is drawn in pieces, or else from the gaps in all rows."""
    for line in lines[:_LINES_JUDGED]:
        pieces = [piece.start() for piece in re.finditer(r"[-=_─═]+", line)]
        if _RULE.fullmatch(line) and len(pieces) > 1:
            return [0, *pieces[1:]]
    blocks = [
        [line for line in block if _GAP.search(line) and not _RULE.fullmatch(line)]
        for _, block in itertools.groupby(lines, bool)
    ]
    longest = max(blocks, key=len)
    shortest = min(len(longest), 2)  # A line alone is a title, unless every line stands alone.
    rows = [line for block in blocks if len(block) >= shortest for line in block]
    # A title may have gaps too, but has fewer than the header below it.
    counts = [len(re.split(r" {2,}", line.strip())) for line in rows[:_LINES_JUDGED]]
    usual = sorted(counts)[len(counts) // 2] if counts else 0
    titles = [at for at, count in enumerate(counts[:_MOST_TITLES]) if count >= usual]
    candidates = [_gaps(rows), _gaps(rows[titles[0] :])] if titles else [_gaps(rows)]
    return max(candidates, key=len)


def _gaps(rows: list[str]) -> list[int]:
    inked = [False] * max(map(len, rows), default=0)
    for start, end in {word.span() for row in rows for word in re.finditer(r"\S+", row)}:
        inked[start:end] = [True] * (end - start)
    first, *others = [band.span() for band in re.finditer(b"\1+", bytes(inked))] or [(0, 0)]
    judged, columns = rows[:_LINES_JUDGED], [first]
    for start, end in others:
        left, gap = columns[-1]
        before = [row[left:gap].strip() for row in judged]
        after = [row[start:end].strip() for row in judged]
        if _are_apart(before, after, start - gap):
            columns.append((start, end))
        else:
            columns[-1] = left, end
    return [0, *(start for start, _ in columns[1:])]


def _are_apart(before: list[str], after: list[str], spaces: int) -> bool:
    """Whether two bands of text, each led by its heading, are different columns."""
    if spaces > 1:
        return bool(after[0]) or (any(before[1:]) and sum(map(bool, after)) * 2 >= len(after))
    is_figures = any(all(map(FIGURE.fullmatch, side[1:])) for side in (before, after))
    return is_figures and all(side[0] and any(side[1:]) for side in (before, after))


def _rows(lines: list[str], starts: list[int]) -> list[list[str]]:
    """Lines that stand alone above the table are titles, wherever their gaps fall."""
    pairs = enumerate(itertools.pairwise(lines))
    top = next((at for at, pair in pairs if all(pair)), 0)
    if sum(map(bool, lines[:top])) > _MOST_TITLES:  # Then the table itself is double-spaced.
        top = 0
    return [
        _cut(line, starts if at >= top or _fills(line, starts) else [0])
        for at, line in enumerate(lines)
        if not _RULE.fullmatch(line)
    ]


def _fills(line: str, starts: list[int]) -> bool:
    return len(re.split(r" {2,}", line.strip())) == len(starts)


def _cut(line: str, starts: list[int]) -> list[str]:
    """A line that runs across the columns, such as a title, is one cell."""
    if any(" " not in line[start - 1 : start + 1] for start in starts[1:] if start < len(line)):
        return [line.replace(_SECOND_HALF, "").strip()]
    ends = itertools.pairwise([*starts, None])
    return [line[start:end].replace(_SECOND_HALF, "").strip() for start, end in ends]


def _refuse_crooked_rows(rows: list[list[str]]) -> None:
    """A row of data that overflows its columns must not pass for a title or a footnote."""
    for above, row in itertools.pairwise(rows):
        is_data = len(row) == 1 and _GAP.search(row[0]) and FIGURE.fullmatch(row[0].split()[-1])
        if is_data and len(above) > 1 and sum(map(bool, above)) > 1:
            raise TableError(
                "Its columns are lined up with spaces, but a row runs across them. "
                "Split the lines of text() yourself."
            )
