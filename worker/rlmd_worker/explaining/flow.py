"""Following data through a script, without running it."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from rlmd_worker.engine.code import called, names_used, submit_calls

_SQL = re.compile(r"(?is)\b(?:select|evaluate|summarize|pivot)\b|^\s*from\b")
_EXPRESSION_METHODS = ("query", "eval", "sql_expr", "measure", "filter")
_TERM = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|(\w+)')
_EVERY_COLUMN = re.compile(r"(?i)(?:select|distinct|,)\s*(?:\w+\.)?\*|\bcolumns\s*\(")
_BY_POSITION = {"iloc", "iat", "columns", "select_dtypes", "describe", "dtypes", "nth", "stack"}
_BY_POSITION |= {"iter_rows", "iter_cols", "cell", "reader", "melt", "readlines", "splitlines"}
_BY_POSITION |= {"itertuples", "exclude", "to_csv", "to_excel", "to_parquet", "write_csv"}
_CELL = re.compile(r"[A-Z]{1,2}\d+(?::[A-Z]{1,2}\d+)?")
_OF_EVERY_COLUMN = {"sum", "mean", "median", "min", "max", "first", "last", "count", "std"}
_MAKES_A_PART = re.compile(r"(?:add|create)_\w+|cell|cursor|twinx")
_WHOLE_ROWS = {"drop_duplicates", "duplicated", "dropna", "drop_nulls"}
_RUNNING_CODE = {"eval", "exec", "globals", "locals", "vars"}
_FINDING_FILES = {"glob", "listdir", "iterdir"}
_REMARKS = ("ASSUME", "CITE", "ABSTAIN", "print", "SUBMIT")


@dataclass
class Origin:
    """What a value may have been computed from."""

    inputs: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """Whatever the code named on the way that could be a column or a table."""
    has_unnamed_columns: bool = False
    is_dynamic: bool = False

    def add(self, other: "Origin") -> None:
        self.inputs |= other.inputs
        self.words |= other.words
        self.has_unnamed_columns |= other.has_unnamed_columns
        self.is_dynamic |= other.is_dynamic


class Flow:
    """The origin of each variable and delivered file, after the statements so far."""

    def __init__(self, inputs: dict[str, str], files: Collection[str]) -> None:
        """`inputs` gives the input for each way to name one: a variable, `files[0]` or a file."""
        self._inputs, self._files = inputs, files
        self._origins = {name: Origin({name}) for name in inputs if name.isidentifier()}
        self._part_of: dict[str, str] = {}
        self._functions: dict[str, set[str]] = {}
        self._changed_within: dict[str, set[str]] = {}
        self._submitted_earlier = Origin()

    def follow(self, statement: ast.stmt) -> None:
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            self._follow_effects(statement)
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Assert():
                pass
            case ast.Expr(value=ast.Call() as call) if called(call) in _REMARKS:
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._origins[name] = self.origin_of(value)
                self._change(self._files_in(value), self._origins[name])
                self._part_of[name] = _root(value)
                if isinstance(value, ast.Call) and _MAKES_A_PART.fullmatch(called(value)):
                    self._part_of[name] = _root(value.func)
                    self._change({self._part_of[name]}, self._origins[name])
            case ast.Assign(
                targets=[ast.Tuple(elts=[ast.Name(id=figure), axes])], value=ast.Call() as call
            ) if called(call) == "subplots":
                parts = {each.id for each in ast.walk(axes) if isinstance(each, ast.Name)}
                self._origins |= {name: Origin() for name in (figure, *parts)}
                self._part_of |= dict.fromkeys(parts, figure) | {figure: _root(call.func)}
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                origins = list(map(self.origin_of, values))
                for target, origin in zip(names, origins, strict=False):
                    self._change({_root(target)}, origin)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                self._origins[name] = self._named_in(statement)
                self._functions[name] = names_used(statement) - _parameters(statement)
                self._changed_within[name] = set(_changed_by(statement)) - _locals(statement)
            case _:  # All that a loop, a condition or a call may change gets all that it reads.
                changed = {*_changed_by(statement), *self._files_in(statement)}
                self._change(changed, origin := self.origin_of(statement))
                if submit_calls(statement):  # Within a condition, so it may be the one that ran.
                    self._submitted_earlier = origin

    def _follow_effects(self, statement: ast.stmt) -> None:
        """The script's own functions may change its variables."""
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            if changed := self._changed_within.get(called(call)):
                self._change(changed, self.origin_of(call))

    def origin_of(self, node: ast.AST) -> Origin:
        origin, names = self._named_in(node), names_used(node) | self._files_in(node)
        origin.add(self._submitted_earlier)
        pending = list(names)
        while pending:  # A function reads its globals when it is called.
            unseen = self._functions.get(pending.pop(), set()) - names
            names |= unseen
            pending += unseen
        for name in names - self._only_indexed(node):
            origin.add(self._origins.get(name, Origin()))
        return origin

    def _named_in(self, tree: ast.AST) -> Origin:
        origin = Origin()
        methods = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        # In `status == "Delivered"` the text is a value, even if a column has that name too.
        compared = {c for n in ast.walk(tree) if isinstance(n, ast.Compare) for c in n.comparators}
        for node in ast.walk(tree):
            match node:
                case ast.Constant(value=str(text)) if node not in compared:
                    origin.words.add(text)
                    origin.inputs |= self._input_called(text) if "." in text else set()
                    if _SQL.search(text):
                        self._add_terms(text, origin)
                case ast.Subscript() if self._is_input(node):
                    origin.inputs |= self._input_called(ast.unparse(node))
                case ast.Subscript(slice=ast.JoinedStr()):
                    origin.has_unnamed_columns = True
                case ast.Subscript(slice=ast.Constant(value=str(key))) if _CELL.fullmatch(key):
                    origin.has_unnamed_columns |= isinstance(node.ctx, ast.Load)
                case ast.Attribute(attr=name):
                    origin.words |= set() if node in methods else {name}
                    origin.has_unnamed_columns |= name in _BY_POSITION
                case ast.Call():
                    self._add_call(node, origin)
        return origin

    def _add_call(self, call: ast.Call, origin: Origin) -> None:
        name, options = called(call), {keyword.arg for keyword in call.keywords}
        is_of_whole_rows = name in _WHOLE_ROWS and not call.args and "subset" not in options
        owner = getattr(call.func, "value", None)
        is_of_groups = isinstance(owner, ast.Call) and called(owner) in ("groupby", "group_by")
        origin.has_unnamed_columns |= (
            is_of_whole_rows
            or bool(options & {"numeric_only", "like"})
            or (is_of_groups and name in _OF_EVERY_COLUMN)
            or (name == "drop" and bool(options & {"columns", "axis"}))
            or (name == "all" and getattr(owner, "id", "") == "pl")
        )
        runs_code = name in _RUNNING_CODE and isinstance(call.func, ast.Name)
        is_of_an_input = owner is not None and bool(names_used(owner) & self._inputs.keys())
        origin.is_dynamic |= runs_code or (name in _FINDING_FILES and not is_of_an_input)
        if name in _EXPRESSION_METHODS:
            origin.words |= set(filter(None, options))
            for part in ast.walk(call):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    self._add_terms(part.value, origin)

    def _add_terms(self, text: str, origin: Origin) -> None:
        origin.words |= {"".join(term) for term in _TERM.findall(text)}
        origin.has_unnamed_columns |= bool(_EVERY_COLUMN.search(text))
        for quoted in re.findall(r"'([^']+\.[^']+)'", text):
            origin.inputs |= self._input_called(quoted)

    def _input_called(self, name: str) -> set[str]:
        return {self._inputs[name]} if name in self._inputs else set()

    def _is_input(self, node: ast.Subscript) -> bool:
        return _root(node) in self._inputs and ast.unparse(node) in self._inputs

    def _only_indexed(self, tree: ast.AST) -> set[str]:
        """Lists and dicts of inputs from which the code takes single ones, as in `files[0]`."""
        nodes = list(ast.walk(tree))
        indexed = {n.value for n in nodes if isinstance(n, ast.Subscript) and self._is_input(n)}
        whole = {n.id for n in nodes if isinstance(n, ast.Name) and n not in indexed}
        return {n.id for n in indexed if isinstance(n, ast.Name)} - whole

    def _files_in(self, tree: ast.AST) -> set[str]:
        """A delivered file counts as a variable, which whatever names it may change."""
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        return {each for each in constants if isinstance(each, str) and each in self._files}

    def _change(self, names: set[str], origin: Origin) -> None:
        # Changing a sheet changes its workbook.
        wholes: set[str] = set()
        while more := {self._part_of.get(name, "") for name in names | wholes} - wholes:
            wholes |= more
        for name in (names | wholes) - {"", *self._inputs.values()} | (names & set(self._files)):
            self._origins.setdefault(name, Origin()).add(origin)


def _root(node: ast.expr) -> str:
    """The variable that `a.b[c]` is part of, or nothing for any other expression."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", None), ast.Store):
            yield _root(node)
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            if called(call) not in _REMARKS:
                yield from (each.id for each in ast.walk(call.func) if isinstance(each, ast.Name))
                yield from (each.id for each in call.args if isinstance(each, ast.Name))
        elif isinstance(node, ast.ClassDef):
            yield node.name


def _parameters(function: ast.stmt) -> set[str]:
    return {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}


def _locals(function: ast.stmt) -> set[str]:
    nodes = list(ast.walk(function))
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return (names | _parameters(function)) - shared
