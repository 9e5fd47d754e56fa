"""How a run ended, in words for someone who does not program. The page uses the same sentences."""

import json
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rlmd.contract.events import RunFinished
from rlmd.contract.explanation import Assumption, Citation, Lineage
from rlmd.contract.results import RunError
from rlmd.contract.sources import FileSource, Source

CANNOT_ANSWER = "The data cannot answer this"
NO_ASSUMPTIONS = "The model stated no assumptions."
VALUE_CHARACTERS = 300


@dataclass(frozen=True)
class Effect:
    """What an assumption does to the answer."""

    kind: Literal["changes", "same", "unknown"]
    sentence: str
    figures: dict[str, Any]
    """The outputs to show under the other reading."""


def is_abstention(error: RunError | None) -> bool:
    return error is not None and error.code == "unanswerable"


def effect_of(assumption: Assumption, payload: dict[str, Any]) -> Effect:
    other = assumption.otherwise
    if assumption.earlier_id:
        sentence = (
            "This was chosen for an earlier question. It holds unless a later one changed it."
        )
        return Effect("unknown", sentence, {})
    if not other:
        return Effect("unknown", "The other reading was not worked out, so this may matter.", {})
    if assumption.child_id:  # Its figures are the child's outputs, even under the same names.
        sentence = "This was chosen in one step, and may matter. Otherwise that step would give:"
        return Effect("unknown", sentence, other)
    if changed := {n: value for n, value in other.items() if not is_same(value, payload.get(n))}:
        return Effect("changes", "This changes the answer. The other reading gives:", changed)
    if other.keys() >= payload.keys():
        return Effect("same", "The answer is the same either way.", {})
    sentence = f"This does not change {', '.join(other)}. The rest was not worked out both ways."
    return Effect("unknown", sentence, {})


def is_same(first: Any, second: Any, rel_tol: float = 1e-12, abs_tol: float = 0) -> bool:
    """Adding in another order changes a float's last digits, which is no change of answer."""
    same = partial(is_same, rel_tol=rel_tol, abs_tol=abs_tol)
    match first, second:
        case (float(), int() | float()) | (int(), float()) if max(abs(first), abs(second)) < 1e308:
            return math.isclose(first, second, rel_tol=rel_tol, abs_tol=abs_tol)
        case list(), list():
            return len(first) == len(second) and all(map(same, first, second))
        case dict(), dict():
            return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    return bool(first == second)


def place_of(citation: Citation, sources: list[Source]) -> str:
    page = "" if citation.page is None else f", page {citation.page}"
    return _input_name(citation.input, sources) + page


def origin_of(lineage: Lineage, sources: list[Source]) -> str:
    inputs = ", ".join(_input_name(name, sources) for name in lineage.inputs)
    sentences = []
    if inputs:
        sentences.append(f"From {inputs}.")
    elif not lineage.unknown:
        sentences.append("From none of the inputs.")
    if lineage.columns:
        sentences.append(f"Columns: {', '.join(lineage.columns)}.")
    if lineage.unknown:
        sentences.append(f"Not all of it could be traced: {lineage.unknown}")
    return " ".join(sentences)


def _input_name(name: str, sources: list[Source]) -> str:
    """People know a file by its own name, and not by the variable that held it."""
    files = [each.name for each in sources if isinstance(each, FileSource) and each.input == name]
    return files[0] if len(files) == 1 else name


def in_words(end: RunFinished, answer_characters: int = VALUE_CHARACTERS) -> str:
    payload, explanation = end.payload or {}, end.explanation
    sections: dict[str, list[str]] = {}
    if end.error:
        title = CANNOT_ANSWER if is_abstention(end.error) else "There is no answer"
        sections[title] = [end.error.message]
    else:
        sections["Answer"] = [
            f"{name}: {start_of(value, answer_characters, None)}" for name, value in payload.items()
        ]
    sections["Warnings"] = [f"- {warning.message}" for warning in end.warnings]
    if explanation:
        assumed = [_assumed(assumption, payload) for assumption in explanation.assumptions]
        sections["What was assumed"] = assumed or [NO_ASSUMPTIONS]
        sections["Definitions that the model was given"] = [
            f"- {each.term}: {each.text}" for each in explanation.definitions
        ]
        sections["Quotes, checked against the originals"] = [
            f"- “{each.quote}” ({place_of(each, end.sources)})" for each in explanation.citations
        ]
        method = [f"In the model's words: {explanation.summary}"] if explanation.summary else []
        sections["How it was worked out"] = method + [
            f"{name}: {origin_of(each, end.sources)}" for name, each in explanation.lineage.items()
        ]
    return "\n\n".join(_section(title, items) for title, items in sections.items() if items)


def _assumed(assumption: Assumption, payload: dict[str, Any]) -> str:
    effect = effect_of(assumption, payload)
    lines = [f"- {assumption.text}", effect.sentence]
    for name, value in effect.figures.items():
        instead = f" instead of {_short(payload.get(name))}" if effect.kind == "changes" else ""
        lines.append(f"  {name}: {_short(value)}{instead}")
    return "\n".join(lines)


def _section(title: str, items: list[str]) -> str:
    """Every line of an item is indented, so a model's or a file's text cannot pose as a title."""
    return "\n  ".join([title, *("\n    ".join(item.splitlines()) for item in items)])


def _short(value: Any) -> str:
    return start_of(value, VALUE_CHARACTERS, indent=None)


def start_of(value: Any, limit: int, indent: int | None = 2) -> str:
    """Text as it is, and anything else as JSON, of which only the start is ever encoded."""
    text = value if isinstance(value, str) else ""
    if not isinstance(value, str):
        for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value):
            text += piece[: limit + 1]
            if len(text) > limit:
                break
    return text if len(text) <= limit else text[: limit - 1] + "…"
