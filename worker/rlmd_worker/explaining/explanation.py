"""The explanation of an accepted answer."""

import ast

from rlmd.contract.events import RunPrepared
from rlmd.contract.explanation import Explanation, Lineage
from rlmd.contract.history import History
from rlmd_worker.engine.code import parse
from rlmd_worker.engine.remarks import remarks_of_conversation, standing_assumptions
from rlmd_worker.engine.replies import prose_of
from rlmd_worker.explaining.lineage import lineage_of
from rlmd_worker.recipes.flattening import flattened
from rlmd_worker.recipes.review import Review
from rlmd_worker.recipes.script import script_of

SUMMARY_CHARACTERS = 600
RECIPE_SUMMARY = "The recipe's saved script computed this."


def explain(history: History) -> Explanation:
    remarks = remarks_of_conversation(history)
    citations = {(c.input, c.page, c.quote): c for each in remarks for c in each.citations}
    try:
        whole = flattened(history)
        review = Review(whole, set())
        script = script_of(whole, review.is_retyped)
        lineage = lineage_of(script, whole)
        _admit_copied_figures(lineage, script, review)
    except (RecursionError, ValueError):  # Python cannot spell a whole number of 5,000 digits.
        turns = [turn for run in history.chain for turn in run.attempt_turns]
        script = "\n".join(turn.reply.code or "" for turn in turns if turn.cell)
        unread = Lineage(inputs=[], columns=[], unknown="The code is too intricate to read.")
        lineage = dict.fromkeys(history.spec.outputs, unread)
    [prepared] = history.all(RunPrepared)
    return Explanation(
        summary=_summary(history),
        assumptions=standing_assumptions(history),
        citations=list(citations.values()),
        lineage=lineage,
        definitions=[] if _is_by_recipe(history) else prepared.definitions,
        script=script,
    )


def _admit_copied_figures(lineage: dict[str, Lineage], script: str, review: Review) -> None:
    """A rate that the model read and then typed hides the input that it came from."""
    nodes = list(ast.walk(parse(script)))
    operands = [each for n in nodes if isinstance(n, ast.BinOp) for each in (n.left, n.right)]
    operands += [node.value for node in nodes if isinstance(node, ast.Assign)]
    operands += [each for node in nodes if isinstance(node, ast.Dict) for each in node.values]
    numbers = (n for n in operands if isinstance(n, ast.Constant) and type(n.value) in (int, float))
    if copied := next(filter(review.is_retyped, numbers), None):
        why = f"The script types in {copied.value!r}, which may come from an input not listed here."
        for each in lineage.values():
            each.unknown = each.unknown or why


def _is_by_recipe(history: History) -> bool:
    return history.queued.plan is not None and len(history.turns) == 1


def _summary(history: History) -> str:
    """The model's last words that came with code."""
    if _is_by_recipe(history):
        return RECIPE_SUMMARY
    replies = (turn.reply for turn in reversed(history.attempt_turns) if turn.cell)
    words = next(filter(None, (prose_of(reply.content.replace("\r", "")) for reply in replies)), "")
    if len(words) > SUMMARY_CHARACTERS:
        return f"{words[:SUMMARY_CHARACTERS].rsplit(' ', 1)[0]} …"
    return words
