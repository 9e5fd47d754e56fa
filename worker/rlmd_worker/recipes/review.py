"""Reading a script for signs that it would repeat this answer on other data."""

import ast
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.contract.sources import FileSource
from rlmd_worker.checks.figures import Figures, figures_in, is_commonplace
from rlmd_worker.checks.literals import Assignments
from rlmd_worker.engine.code import called, calls_of, names_used, parse, submit_calls

MODEL_CALLS = {"llm_query", "llm_query_batched", "decompose"}
PREDICTIONS = {"predict", "predict_sync", "predict_each"}
"""A recipe may call these, since what they ask can be fixed while their items change."""
# How a chart or a sheet looks, and where chance starts. The data may hold such a number too.
_LOOKS = re.compile(
    r"dpi|figsize|\w*(font|label|marker|title)_?size|(line_?|col\w*_|row_)?(width|height)|rotation"
    r"|alpha|(label)?pad|startangle|zoom\w*|random_state|seed|max_iter|n_estimators"
)
_SET_LOOKS = {"Inches", "Pt", "Cm", "Mm", "Emu", "RGBColor", "Font", "Spacer", "setFont", "set_dpi"}
_SET_LOOKS |= {"set_size_inches", "set_column", "subplots_adjust", "seed", "default_rng"}
# Up to here a whole number is as likely a month, a rank or a number of decimals.
SMALL = 12
_VALUE_LIKE = re.compile(r"\b(?:[A-Z][\w-]+|\d{4}-\d\d[\d-]*)")


class Review:
    """Compares a script with what its run saw and answered."""

    def __init__(self, source: History, agents: set[str]) -> None:
        [prepared], spec, accepted = source.all(RunPrepared), source.spec, source.accepted
        payload = accepted.payload if accepted else {}
        self._turns = source.turns
        self._inputs = set(spec.inputs)
        self._asks_models = MODEL_CALLS | agents | {"spawn_subagent"}
        self._artifacts = {file.name for file in accepted.files} if accepted else set()
        self._files = {each.name for each in prepared.sources if isinstance(each, FileSource)}
        columns = [name for table in prepared.columns.values() for name in table]
        # The task and the data's shape stay the same; anything else that was seen may not.
        self._fixed = " ".join([spec.task, json.dumps(spec.outputs), *columns]).casefold()
        self._previews = "\n".join(prepared.previews.values())
        seen = "\n".join(
            [self._previews, *(turn.cell.output for turn in source.turns if turn.cell)]
        )
        self._fixed_figures = Figures([self._fixed])
        self._seen, self._payload = seen, payload
        self._row_counts = {int(n.replace(",", "")) for n in re.findall(r"(\d[\d,]*) rows", seen)}
        self._answers = {x for x in _leaves(list(payload.values())) if isinstance(x, str)}
        self._given = set(_leaves(list(spec.inputs.values()))) - {None, "", *range(SMALL + 1)}

    @cached_property
    def _seen_figures(self) -> Figures:
        """Every explained run has a review, but few scripts have a figure to look up."""
        return Figures([self._seen, self._seen.replace(",", " "), self._payload])

    def faults(self, script: str) -> list[str]:
        tree = parse(script)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        handed_on = MODEL_CALLS & names_used(tree)  # As in `texts.map(llm_query)`.
        if asked := self._asks_models.intersection(map(called, calls)) | handed_on:
            return [f"It calls a model through {min(asked)}, where a recipe may only predict."]
        dependent = dependent_names(tree, self._inputs)
        if any(names_used(each) & dependent for each in _instructions(tree)):
            return ["The signature and instructions of a prediction must not depend on the inputs."]
        cited = calls_of("CITE", tree)
        quoted = {node for call in cited for node in call.args[1:]}
        quoted |= {each.value for call in cited for each in call.keywords if each.arg != "file"}
        harmless = quoted | _about_looks(tree)
        retyped = [
            node for node in _constants(tree) if node not in harmless and self.is_retyped(node)
        ]
        retyped += [
            node for node in Assignments(tree.body).typed_into_submit() if self._is_an_answer(node)
        ]
        if retyped:
            listed = _listed([node.value for node in retyped])
            return [f"It has values typed in that belong to these inputs: {listed}."]
        return [f"{text} does not depend on any input." for text in self._independent(tree)]

    def doubts(self, script: str) -> list[str]:
        """A status code is the same next month, but the best region is not. A model can tell."""
        tree, doubtful = parse(script), list[object]()
        # These words are for people. A quote is checked against the new file anyway.
        remarks = [call for name in ("ASSUME", "ABSTAIN", "CITE") for call in calls_of(name, tree)]
        wording = {part for call in remarks for part in call.args[:2]}
        for node in _constants(tree):
            if isinstance(text := node.value, str) and node not in wording:
                words = {text, *_VALUE_LIKE.findall(text)} - self._artifacts
                doubtful += [word for word in words if len(word) > 2 and self._is_from_data(word)]
        doubtful += [
            n.value
            for n in Assignments(tree.body).typed_into_submit()
            if n.value in self._answers - self._artifacts
        ]
        divisors = [
            n.right
            for n in ast.walk(tree)
            if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div)
        ]
        # A small file's number of rows is too common a number to be refused outright.
        doubtful += [
            n.value
            for n in divisors
            if isinstance(n, ast.Constant)
            and n.value in self._row_counts
            and not self._is_fixed(n.value)
        ]
        if not doubtful:
            return []
        return [
            f"It types {_listed(doubtful)}. Compute any that could be different next time; "
            "keep those that are fixed codes or labels."
        ]

    def is_retyped(self, node: ast.Constant) -> bool:
        value = node.value
        if (
            not isinstance(value, str | int | float)
            or isinstance(value, bool)
            or self._is_fixed(value)
        ):
            return False
        if value in self._given or value in self._files - self._artifacts:
            return True
        if value in self._answers - self._artifacts and self._is_from_data(str(value)):
            return True
        if value in self._row_counts and value not in range(SMALL + 1):
            return True
        return any(
            not is_commonplace(figure)
            and self._seen_figures.hold(figure, exactly=True)
            and not self._fixed_figures.hold(figure)
            for figure in figures_in(value)
        )

    def _is_fixed(self, value: object) -> bool:
        return _has_word(self._fixed, str(value).casefold())

    def _is_from_data(self, text: str) -> bool:
        """Whether a preview or an output showed it before any cell typed it."""
        if self._is_fixed(text):
            return False
        shown = _has_word(self._previews, text)
        for turn in self._turns:
            if shown or text in (turn.reply.code or ""):
                break
            shown = turn.cell is not None and _has_word(turn.cell.output, text)
        return shown

    def _is_an_answer(self, node: ast.Constant) -> bool:
        """Not a file's name, the words around a computed value, or a unit that the task names."""
        if isinstance(text := node.value, str):
            return text in self._answers - self._artifacts and not self._is_fixed(text)
        return node.value is not None

    def _independent(self, tree: ast.Module) -> Iterator[str]:
        dependent = dependent_names(tree, self._inputs)
        for call in (c for each in tree.body if _is_submit(each) for c in submit_calls(each)):
            values = [*call.args, *(keyword.value for keyword in call.keywords)]
            computed = [
                v for v in values if names_used(v) & dependent or self._names_a_file(v, tree)
            ]
            for value in values:
                if value not in computed and not (computed and isinstance(value, ast.Constant)):
                    yield ast.unparse(value)[:80]

    def _names_a_file(self, value: ast.expr, tree: ast.Module) -> bool:
        """Its contents are what must follow the inputs."""
        setting = [each for each in tree.body if _touched(each) & names_used(value)]
        text = " ".join(map(ast.unparse, [value, *setting]))
        return any(name.rpartition("/")[2] in text for name in self._artifacts)


def dependent_names(tree: ast.Module, inputs: set[str]) -> set[str]:
    """Whatever a statement sets or calls a method of may depend on all that it reads."""
    dependent, before = set(inputs), set[str]()
    while dependent != before:
        before = set(dependent)
        for statement in tree.body:
            if names_used(statement) & dependent and not _is_submit(statement):
                dependent |= _touched(statement)
    return dependent


def calls_models(script: str) -> bool:
    return bool(PREDICTIONS & names_used(parse(script)))


def _predictions(tree: ast.Module) -> list[ast.Call]:
    """Not a fitted estimator's `predict` method."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [c for c in calls if isinstance(c.func, ast.Name) and c.func.id in PREDICTIONS]


def _instructions(tree: ast.Module) -> Iterator[ast.expr]:
    for call in _predictions(tree):
        is_each = called(call) == "predict_each"
        yield from (call.args[:1] + call.args[2:]) if is_each else call.args
        yield from (k.value for k in call.keywords if k.arg in ("signature", "instructions"))


def _about_looks(tree: ast.Module) -> set[ast.AST]:
    """Plain numbers only: `height=[150, 201]` draws the data."""
    values: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg="figsize", value=ast.Tuple(elts=sizes)):
                values += sizes
            case ast.keyword(arg=str(name), value=value) if _LOOKS.fullmatch(name):
                values.append(value)
            case ast.Assign([ast.Attribute(attr=name)], value) if _LOOKS.fullmatch(name):
                values.append(value)
            case ast.Assign([ast.Subscript(ast.Attribute(attr="rcParams"))], value):
                values.append(value)
            case ast.Call() if called(node) in _SET_LOOKS:
                values += [*node.args, *(each.value for each in node.keywords)]
    submitted = {each.value for call in submit_calls(tree) for each in call.keywords}
    return {v for v in values if isinstance(v, ast.Constant) and v not in submitted}


def _has_word(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _listed(values: list[Any]) -> str:
    return ", ".join(sorted({repr(value)[:60] for value in values})[:8])


def _is_submit(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and bool(submit_calls(statement))


def _touched(statement: ast.stmt) -> set[str]:
    names = {getattr(statement, "name", "")}
    for node in ast.walk(statement):
        changed = isinstance(getattr(node, "ctx", None), ast.Store)
        if changed or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
            names |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return names - {"print", "round", "float", "int", "str", "len"}


def _constants(tree: ast.Module) -> list[ast.Constant]:
    """Without labels that a condition picks, such as those of `"yes" if p < 0.05 else "no"`."""
    results: list[Any] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.IfExp):
            results += [node.body, node.orelse]
        elif isinstance(node, ast.If):
            results += [getattr(each, "value", None) for each in node.body + node.orelse]
        elif isinstance(node, ast.Assert):
            results.append(node.msg)
    labels = {each for each in results if isinstance(getattr(each, "value", None), str)}
    return [
        each for each in ast.walk(tree) if isinstance(each, ast.Constant) and each not in labels
    ]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif not isinstance(value, dict):
        yield value
    elif not any(key.startswith("$") for key in value):
        yield from _leaves(list(value.values()))
        # Keys over several values of one type are likely data, such as regions.
        if len(value) > 1 and len(set(map(type, value.values()))) == 1:
            yield from value
