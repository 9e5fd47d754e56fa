"""The shapes of cells: `$1,250.00` and `$7,100.45` are both `$9,999.99`.

A million numbers or dates have only a few shapes, so plain Python can judge a whole column.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PLACEHOLDERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "(null)", "none", "nil", "\\n"}
    | {
        "-",
        "--",
        "---",
        "\N{EN DASH}",
        "—",
        "?",
        ".",
        "..",
        "...",
        "…",
        ":",
        "$-",
        "$ -",
        "missing",
    }
    | {"#n/a", "#div/0!", "#div/9!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
FOOTNOTE_MARK = r"\*+|[†‡§¹²³⁴⁵⁶⁷⁸⁹]| ?(?:\[\w{1,2}\])+| ?\([a-z]\)"
FIGURE = re.compile(r"\W*\d[\d.,]*\W*")
"""One number, with any signs around it."""
_VALUE = re.compile(
    r"[-+\N{MINUS SIGN}(]*[$€£¥₹]? ?[-.]?\d[\d\s.,'/:T+-]*([eE][-+]?\d+)?\s?[%$€£KMBZ]?\)?"
    r"|[$€£¥₹]?\d[\d,.]* ?(CR|DR|Cr|Dr)|\d+[.,]\d+ [a-z]"
    rf"|[-+\u2212]?[$€£¥₹]?\d[\d,.]*%?({FOOTNOTE_MARK})"
    r"|[△▲▽▼%] ?\d[\d,.]*%?|\d[\d,.]*([万萬億亿]| TL)"
    r"|(\d\d?[ -][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,)[ -]\d{2,4}"
)
_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_INSIDE_A_NUMBER = np.isin(np.arange(256), list(b"0123456789.,:"))


def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date, rather than a name."""
    return len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in PLACEHOLDERS and not is_value(cell)


def shapes_of(column: Any) -> tuple[list[str], Any]:
    """The distinct shapes, and which one each cell has. A leading zero stays a zero."""
    encoded = pa.chunked_array(map(_shaped, column.chunks), column.type).dictionary_encode()
    which = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return encoded.chunks[-1].dictionary.to_pylist(), which


def any_holds(column: Any, pattern: str) -> bool:
    """Whether a cell may hold the pattern, in any case. One search of all the text is quick."""
    texts = [as_one_text(pa.py_buffer(_text_of(chunk)[1])) for chunk in column.chunks]
    found = pc.match_substring_regex(
        pa.chunked_array(texts, column.type), pattern, ignore_case=True
    )
    return bool(pc.any(found).as_py())


def as_one_text(data: Any, kind: Any = None) -> Any:
    offsets = pa.py_buffer(np.array([0, data.size], np.int64))
    return pa.Array.from_buffers(kind or pa.large_string(), 1, [None, offsets, data])


def filled_in(column: Any) -> Any:
    """Whether each cell holds any text."""
    offsets = [_text_of(chunk)[0] for chunk in column.chunks]
    return np.concatenate([np.zeros(0, bool), *(ends[1:] > ends[:-1] for ends in offsets)])


def is_ascii(column: Any) -> bool:
    return all(_text_of(chunk)[1].max(initial=0) < 128 for chunk in column.chunks)


def trimmed(column: Any) -> Any:
    """Copies only the chunks in which a cell may start or end with a space."""
    chunks = []
    for chunk in column.chunks:
        offsets, text = _text_of(chunk)
        signed = text.view(np.int8)  # The bytes of other scripts' spaces are negative.
        if len(text) and signed.min() <= ord(" "):
            starts = offsets - offsets[0]
            edges = (signed.take(at, mode="clip").min() for at in (starts, starts - 1))
            chunk = pc.utf8_trim_whitespace(chunk) if min(edges) <= ord(" ") else chunk
        chunks.append(chunk)
    return pa.chunked_array(chunks, column.type)


def replaced(column: Any, distinct: Any, new: list[str]) -> Any:
    """With each of its `distinct` values swapped for the one at the same place in `new`."""
    return pa.chunked_array([new], column.type).take(pc.index_in(column, distinct))


def plain_values(column: Any) -> Any:
    """Whole numbers or ISO days, if every cell is one in its plainest form. This spares shaping."""
    first = column[0].as_py() if len(column) else ""
    is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", first)
    if not is_day and not first.isdigit():
        return None
    for chunk in () if is_day else column.chunks:
        offsets, text = _text_of(chunk)
        if not len(text) or text.min() < ord("0") or text.max() > ord("9"):
            return None
        zeros = np.flatnonzero(text.take(offsets[:-1] - offsets[0], mode="clip") == ord("0"))
        if (offsets[zeros + 1] - offsets[zeros] > 1).any():
            return None
    values, start = np.empty(len(column), "datetime64[us]" if is_day else np.int64), 0
    try:
        for chunk in column.chunks:  # One at a time, so that each reuses the last one's memory.
            cast = (
                chunk.cast(pa.date32()).cast(pa.timestamp("us"))
                if is_day
                else chunk.cast(pa.int64())
            )
            values[start : (start := start + len(chunk))] = cast.to_numpy()
    except pa.ArrowInvalid:
        return None
    return values


def _text_of(chunk: Any) -> tuple[Any, Any]:
    """Where each cell starts and the last ends, and the bytes of them all."""
    _, offsets, data = chunk.buffers()
    if not len(chunk):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, np.int64, len(chunk) + 1, chunk.offset * 8)
    return ends, np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]


def _shaped(chunk: Any) -> Any:
    _, offsets, data = chunk.buffers()
    if data is None or not data.size:
        return chunk
    text = np.frombuffer(data, np.uint8)
    first = np.ones(len(text) + 1, dtype=bool)
    first[1:] = ~_INSIDE_A_NUMBER[text]
    first[np.frombuffer(offsets, np.int64, len(chunk), chunk.offset * 8)] = True
    shaped = np.frombuffer(bytearray(data).translate(_NINES), np.uint8)
    shaped[first[:-1] & (text == ord("0"))] = ord("0")
    buffers = [None, offsets, pa.py_buffer(shaped)]
    return pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset)
