"""Reading a script for signs that it would repeat this answer on other data."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.contract.sources import FileSource
from rlmd_worker.checks.literals import (
    Figures,
    called,
    figures_in,
    is_commonplace,
    parse,
    submit_calls,
    typed_into_submit,
)
from rlmd_worker.recipes.script import names_used

MODEL_CALLS = {"llm_query", "llm_query_batched", "predict", "predict_sync", "decompose"}


class Review:
    def __init__(self, source: History, agents: set[str]) -> None:
        [prepared], spec, accepted = source.all(RunPrepared), source.spec, source.accepted
        payload = accepted.payload if accepted else {}
        self._inputs = set(spec.inputs)
        self._asks_models = MODEL_CALLS | agents | {"spawn_subagent"}
        self._artifacts = {file.name for file in accepted.files} if accepted else set()
        self._files = {each.name for each in prepared.sources if isinstance(each, FileSource)}
        columns = [name for table in prepared.columns.values() for name in table]
        # The task and the data's shape stay the same; anything else that was seen may not.
        self._fixed = " ".join([spec.task, json.dumps(spec.outputs), *columns]).casefold()
        previews = [line for line in prepared.prompt.splitlines() if line.startswith("  ")]
        self._seen = "\n".join(
            [*previews, *(turn.cell.output for turn in source.turns if turn.cell)]
        )
        self._fixed_figures = Figures([self._fixed])
        self._seen_figures = Figures([self._seen, self._seen.replace(",", " "), payload])
        self._answers = set(_texts(list(payload.values())))
        self._given = {
            json.dumps(value) for value in spec.inputs.values() if value not in (0, 1, None, "")
        }

    def faults(self, script: str) -> list[str]:
        tree = parse(script)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        if asked := self._asks_models.intersection(map(called, calls)):
            return [f"It calls a model through {min(asked)}, and a recipe runs with none."]
        constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        labels = _picked_by_a_condition(tree)
        retyped = [node for node in constants if node not in labels and self.is_retyped(node)]
        retyped += [node for node in typed_into_submit(tree.body) if self._is_an_answer(node)]
        if retyped:
            listed = ", ".join(dict.fromkeys(repr(node.value)[:60] for node in retyped[:8]))
            return [f"It has values typed in that belong to these inputs: {listed}."]
        return [f"{text} does not depend on any input." for text in self._independent(tree)]

    def is_retyped(self, node: ast.Constant) -> bool:
        value = node.value
        if not isinstance(value, str | int | float) or isinstance(value, bool):
            return False
        if re.search(rf"(?<!\w){re.escape(str(value).casefold())}(?!\w)", self._fixed):
            return False
        if isinstance(value, str):
            is_answer = value in self._answers - self._artifacts and value in self._seen
            if value in self._files - self._artifacts or (is_answer and len(value) > 1):
                return True
        is_given = json.dumps(value) in self._given and not (isinstance(value, int) and value < 32)
        return is_given or any(
            not is_commonplace(figure)
            and self._seen_figures.hold(figure, exactly=True)
            and not self._fixed_figures.hold(figure)
            for figure in figures_in(value)
        )

    def _is_an_answer(self, node: ast.Constant) -> bool:
        """Not a file's name, nor the fixed words around a computed value."""
        if isinstance(node.value, str):
            return node.value in self._answers - self._artifacts
        return node.value is not None

    def _independent(self, tree: ast.Module) -> Iterator[str]:
        """Whatever a statement sets or calls a method of may depend on all that it reads."""
        dependent, size = set(self._inputs), 0
        while size < (size := len(dependent)):
            for statement in tree.body:
                if names_used(statement) & dependent and not _is_submit(statement):
                    dependent |= _touched(statement)
        for call in (
            c for statement in tree.body if _is_submit(statement) for c in submit_calls(statement)
        ):
            for value in (*call.args, *(keyword.value for keyword in call.keywords)):
                if not (names_used(value) & dependent or self._names_a_file(value, tree)):
                    yield ast.unparse(value)[:80]

    def _names_a_file(self, value: ast.expr, tree: ast.Module) -> bool:
        """Its contents are what must follow the inputs, and the altered copies show that."""
        setting = [each for each in tree.body if _touched(each) & names_used(value)]
        text = " ".join(map(ast.unparse, [value, *setting]))
        return any(name.rpartition("/")[2] in text for name in self._artifacts)


def _is_submit(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and bool(submit_calls(statement))


def _touched(statement: ast.stmt) -> set[str]:
    names = {getattr(statement, "name", "")}
    for node in ast.walk(statement):
        changed = isinstance(getattr(node, "ctx", None), ast.Store)
        if changed or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
            names |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return names - {"print", "round", "float", "int", "str", "len"}


def _picked_by_a_condition(tree: ast.Module) -> set[ast.Constant]:
    """Labels such as the two in `"yes" if p < 0.05 else "no"`."""
    results: list[ast.AST | None] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.IfExp):
            results += [node.body, node.orelse]
        elif isinstance(node, ast.If):
            results += [getattr(each, "value", None) for each in node.body + node.orelse]
    return {
        each for each in results if isinstance(each, ast.Constant) and isinstance(each.value, str)
    }


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        # Keys over values of one type are likely data, such as regions, rather than field names.
        yield from _texts(list(value.values()))
        if len(set(map(type, value.values()))) == 1:
            yield from value
