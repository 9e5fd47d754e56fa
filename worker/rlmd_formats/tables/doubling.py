"""Tells rows that were entered twice from rows that are equal by chance."""

import math
import re

import numpy as np
import pandas as pd

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|ref|uuid)\.?$)|[a-z](Id|ID|Key|No)$")
_FEW_ROWS = 20  # So few show little of how their values vary.
_RELATED_COLUMNS = 3  # They make equal rows this many times as common as independent ones would.


def doubled_rows(frame: pd.DataFrame) -> int:
    """How many rows repeat an earlier one, or 0 if chance explains them."""
    distinct = frame.drop_duplicates()
    repeats = len(frame) - len(distinct)
    if not repeats or any(_is_key(column, repeats) for _, column in distinct.items()):
        return repeats
    # Each column's codes are its own, or rows with two cells swapped would have one sum.
    hashes = [
        pd.util.hash_array(column.factorize()[0] * frame.shape[1] + position)
        for position, (_, column) in enumerate(frame.items())
    ]
    rows = np.sum(hashes, axis=0)
    telling = _telling_columns(hashes, rows, len(distinct))
    is_nearly_unique = (len(pd.unique(column)) >= 0.9 * len(frame) for column in telling)
    if len(frame) >= 2 * _FEW_ROWS and any(is_nearly_unique):
        return repeats
    found, pairs = _equal_pairs(rows), math.comb(len(frame), 2)
    # Chance soon gives three of a kind. Until then, the repeats must not vouch for themselves.
    suspect = repeats if found == repeats else 0
    expected = pairs * math.prod(max(_equal_pairs(each) - suspect, 1) / pairs for each in telling)
    are_too_many = found > _RELATED_COLUMNS * expected + (2 if len(frame) < _FEW_ROWS else 1)
    # With far fewer, the columns are a key together, as a day and a shop are.
    are_too_few = found < expected - 3 * math.sqrt(expected)
    return repeats if are_too_many or are_too_few else 0


def _is_key(column: pd.Series, repeats: int) -> bool:
    """`column` holds the distinct rows' values."""
    is_named_so = bool(_KEY_NAME.search(str(column.name)))
    holds_codes = column.dtype == "str" and bool(column.str.contains(r"\d\d").all())
    seldom_repeats = column.dtype.kind != "f" and len(column) >= max(_FEW_ROWS, 4 * repeats)
    return (is_named_so or holds_codes or seldom_repeats) and column.is_unique


def _telling_columns(columns: list[np.ndarray], rows: np.ndarray, kinds: int) -> list[np.ndarray]:
    """Without those that follow from the others, as a total does from a price and a quantity."""
    telling = []
    for column in sorted(columns, key=_equal_pairs):
        if len(pd.unique(rows - column)) == kinds:
            rows = rows - column
        else:
            telling.append(column)
    return telling


def _equal_pairs(values: np.ndarray) -> int:
    counts = np.bincount(pd.factorize(values)[0])
    return int((counts * (counts - 1) // 2).sum())
