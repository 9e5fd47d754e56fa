"""How an input differs from the one that a recipe's script was made for."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase

from rlmd.contract.recipes import InputShape
from rlmd_worker.engine.code import called, parse
from rlmd_worker.recipes.reach import Reach
from rlmd_worker.workspace.ranking import with_lower_suffix, without_numbers

_ANY_COLUMN = re.compile(r"iloc|\.columns|dtypes|numeric_only|describe\(|\.values\b|to_numpy")
_Series = dict[str, dict[str, str]]
"""Columns' types, by the pattern of their files' names."""
_KINDS = {"int": "number", "uin": "number", "flo": "number", "dou": "number", "dec": "number"}
NAMED_LIKE_A_LIST = 3
_TAKE_A_VALUE = {"eq", "head", "tail", "limit", "nlargest", "nsmallest", "top_k", "most_common"}
_TESTED_IN_TEXT = re.compile(r"(?i)(?:[=<>]|\blimit|\btop)\s*(\d{1,9})\b(?!\.)")


def column_changes(expected: InputShape, found: InputShape, script: str) -> Iterator[str]:
    # Only some of a lakehouse's tables are described, and not always the same ones.
    tables = {name.rpartition(".")[0] for name in found.columns}
    # Stray text turns a column of numbers into text, which matters only if the script reads it.
    named = [name for name in expected.columns if re.split("[!.]", name)[-1] in script]
    reads_any = not named or _ANY_COLUMN.search(script)
    for name, kind in expected.columns.items():
        if name not in found.columns:
            if found.kind == "file" or name.rpartition(".")[0] in tables:
                yield f" has no column {name!r}."
        elif (reads_any or name in named) and _family(kind) != _family(found.columns[name]):
            yield f"'s column {name!r} was {kind} and is {found.columns[name]}."


def folder_changes(expected: InputShape, found: InputShape, script: str) -> Iterator[str]:
    """Files come and go, so only the columns that the script names must stay."""
    held = [name.removeprefix("some of ").partition("!") for name in found.columns]
    patterns, anywhere = {each[0] for each in held}, {each[2] for each in held}
    for name, kind in expected.columns.items():
        pattern, _, column = name.partition("!")
        if not _names_column(script, column):
            continue
        if name in found.columns:
            if _family(kind) != _family(found.columns[name]):
                yield f"'s column {column!r} in {pattern} was {kind} and is {found.columns[name]}."
        elif pattern in patterns or column not in anywhere:
            yield f" has no column {column!r} in every file like {pattern}."
    yield from _new_series_changes(_by_pattern(expected), _by_pattern(found), script)


def _new_series_changes(old: _Series, found: _Series, script: str) -> Iterator[str]:
    """Files with a new kind of name may be missed by a glob, or be taken in though they differ."""
    reach = Reach(script)

    def is_read(pattern: str) -> bool:
        return reach.covers(pattern.replace("*", "0"))

    needs = [
        {column: kind for column, kind in columns.items() if _names_column(script, column)}
        for columns in [old[pattern] for pattern in old if is_read(pattern)] or old.values()
    ]
    needs = [each for each in needs if each]
    for pattern in found.keys() - old.keys() if needs else ():
        columns = found[pattern]
        if not is_read(pattern):
            if any(need.keys() <= columns.keys() for need in needs):
                yield f" has new files like {pattern}, which the script does not read."
            continue
        need = max(needs, key=lambda each: len(each.keys() & columns.keys()) / len(each))
        for column, kind in need.items():
            if column not in columns:
                yield f" has no column {column!r} in new files like {pattern}."
            elif _family(kind) != _family(columns[column]):
                yield f"'s column {column!r} was {kind} and is {columns[column]} in {pattern}."


def _by_pattern(shape: InputShape) -> _Series:
    series: _Series = {}
    for name, kind in shape.columns.items():
        pattern, _, column = name.removeprefix("some of ").partition("!")
        series.setdefault(pattern, {})[column] = kind
    return series


def _names_column(script: str, column: str) -> bool:
    return bool(re.search(rf"""['".]{re.escape(column)}(?!\w)""", script))


def stale_names(names: list[str], script: str) -> Iterator[str]:
    """Last month's dates or list of files would give a sum of nothing, or of too little."""
    steps = {step for name in names for step in with_lower_suffix(name).split("/")}
    for node in ast.walk(parse(script)):
        match node:
            case ast.Call(ast.Attribute(attr="glob" | "rglob"), [ast.Constant(str(pattern))]):
                for step in with_lower_suffix(pattern).split("/"):
                    if re.search(r"\d", step) and not any(fnmatchcase(s, step) for s in steps):
                        yield f"No file fits the glob {pattern!r}."
    reach, series = Reach(script), defaultdict(list)
    for name in names:
        series[without_numbers(name)].append(name)
    for files in series.values():
        named = sum(posixpath.basename(name) in script for name in files)
        if named >= NAMED_LIKE_A_LIST and (missed := [n for n in files if not reach.covers(n)]):
            yield f"The script lists files like {missed[0]}, but not that one."


def _family(kind: str) -> str:
    start = kind.lower()[:3]
    return _KINDS.get(start, start)


def typed_values(script: str, inputs: Container[str]) -> Iterator[str | float]:
    """What it tests for, sets a name to or takes so many of, also within its queries and dates."""
    for node in ast.walk(parse(script)):
        match node:
            case ast.Compare(left=ast.Name(id=name)) if name in inputs:
                pass  # As in `if month == 12`, which follows the input.
            case ast.Compare(left=left, comparators=others):
                yield from _numbers([left, *others])
            case ast.Assign(value=value):
                yield from _numbers([value])
            case ast.Call(args=values) if called(node) in _TAKE_A_VALUE:
                yield from _numbers(values)
            case ast.Constant(value=str(text)):
                for word in (text, *re.findall(r"'([^']+)'", text)):
                    yield from (word, word.lower(), word.upper(), word.title())
                yield from (int(each) for each in _TESTED_IN_TEXT.findall(text) if int(each))
                for year, month in re.findall(r"\b(\d{4})-(\d\d)", text):
                    yield from (int(year), int(month), year, f"{year}-{month}")


def _numbers(nodes: list[ast.expr]) -> Iterator[float]:
    """Without 0, which starts sums and guards divisions."""
    for node in nodes:
        match node:
            case ast.Constant(value=int(n) | float(n)) if n and n is not True:
                yield n
