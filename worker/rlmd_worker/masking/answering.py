"""What a masked run's model wrote, as its caller reads it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rlmd.contract.events import RunWaiting
from rlmd.contract.explanation import Explanation
from rlmd.contract.questions import Question
from rlmd.errors import RunFailure
from rlmd_formats.masking import map_texts, stand_ins_in, with_values
from rlmd_worker.engine.host_functions import NotYet
from rlmd_worker.masking.vault import Vault


@contextmanager
def for_the_caller(vault: Vault | None) -> Iterator[None]:
    """Puts real values into the question or the abstention with which a run stops."""
    try:
        yield
    except NotYet as not_yet:
        if vault:
            vault.outlive_the_run()
            _restore_question(not_yet.event, vault)
        raise
    except RunFailure as failure:
        if not (vault and failure.code == "unanswerable"):
            raise
        values = vault.look_up(stand_ins_in([str(failure)]))
        raise RunFailure(failure.code, str(with_values(str(failure), values))) from None


def _restore_question(waiting: RunWaiting, vault: Vault) -> None:
    asked = waiting.question
    if values := vault.look_up(stand_ins_in([asked.model_dump_json()])):
        real = map_texts(asked.model_dump(), lambda text: str(with_values(text, values)))
        options = real["options"] and [option[:200] for option in real["options"]]
        waiting.question = Question(text=real["text"][:2000], options=options)
        waiting.masked = asked


def restore_explanation(explanation: Explanation, values: Mapping[str, Any]) -> None:
    """The script keeps its stand-ins, since it runs on masked data."""
    explanation.summary = str(with_values(explanation.summary, values))
    explanation.assumptions = [
        each.model_copy(
            update={
                "text": str(with_values(each.text, values)),
                "otherwise": map_texts(each.otherwise, lambda text: with_values(text, values)),
            }
        )
        for each in explanation.assumptions
    ]
