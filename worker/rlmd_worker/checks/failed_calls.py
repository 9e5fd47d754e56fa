"""The check that an answer does not pass over nested calls or child runs that failed."""

from collections import defaultdict

from rlmd.contract.events import HostCalled
from rlmd.contract.history import Turn
from rlmd.contract.results import CheckResult
from rlmd_worker.calls.children import SECOND_OPINION
from rlmd_worker.checks.check import Check
from rlmd_worker.engine.ports import Submission

NAME = "failed_calls"


class FailedCalls(Check):
    """The model hears of each failure once. If it submits all the same, the caller hears of it."""

    name = NAME
    is_announced = False

    def judge(self, submission: Submission) -> CheckResult | None:
        history, replayed = self.context.history, self.context.replayed
        current = history.turns[-1]
        recorded = replayed.turns[current.number - 1].submission if replayed else None
        if recorded and NAME not in (check.name for check in recorded.checks):
            return None  # Version 0.1 had no such check, and its runs must still replay.
        turns = [*history.standing_turns, current]
        if not (failed := _never_made_good(turns)):
            return None
        total = len({call.digest for turn in turns for call in turn.calls if _is_nested(call)})
        total = max(total, len(failed))
        count = f"{len(failed):,} of {total:,} nested calls failed"
        told_after = max((turn.number for turn in turns if _was_sent_back(turn)), default=0)
        if all(call.turn <= told_after for call in failed):
            message = f"{count}. The model was told, and then submitted this answer."
            return self.result("passed", message)
        message = (
            f"{count}, so the answer may leave out or miscount their items. The first error: "
            f"{str(failed[0].error)[:300].rstrip('.')}. Ask again for those items. Only if the "
            "answer does not depend on them, or itself says that they are missing, SUBMIT it again "
            "from a cell in which no call fails."
        )
        return self.result("failed", message)


def _never_made_good(turns: list[Turn]) -> list[HostCalled]:
    """The same call in a later turn is a retry. In the same turn, it may be another item's."""
    failed: dict[str, list[HostCalled]] = defaultdict(list)
    for turn in turns:
        raised = (turn.cell and turn.cell.error) or ""
        for call in filter(_is_nested, turn.calls):
            same = failed[call.digest]
            if same and same[0].turn < call.turn:
                same.pop(0)
            if call.error is not None and call.error[:100] in raised:
                raised = ""  # One error stopped the cell. Others like it were passed over.
            elif call.error is not None:
                same.append(call)
    return [call for calls in failed.values() for call in calls]


def _is_nested(call: HostCalled) -> bool:
    # A first try that was cut off and asked again has neither, and is logged only for its cost.
    is_answered = call.value is not None or call.error is not None
    is_nested = call.kind in ("model", "child") or call.name in ("llm_query", "spawn_subagent")
    return is_nested and is_answered and call.name != SECOND_OPINION


def _was_sent_back(turn: Turn) -> bool:
    checks = turn.submission.checks if turn.submission else []
    return any(check.name == NAME and check.verdict == "failed" for check in checks)
