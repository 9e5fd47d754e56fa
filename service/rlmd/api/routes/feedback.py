"""People's verdicts on runs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse

from rlmd.api.bodies import JSONL, documented_body, json_body
from rlmd.api.context import Asker, OwnRun, Service, Tenant
from rlmd.api.parameters import Cursor, Limit
from rlmd.api.problems import documented
from rlmd.contract.callers import Caller
from rlmd.contract.entries import Scope
from rlmd.contract.feedback import Feedback, NewFeedback, giver_label, run_label
from rlmd.contract.run import Page
from rlmd.store.entries import Edit, Entries
from rlmd.store.feedback import give_feedback
from rlmd.store.judged_tasks import judged_tasks

EXAMPLE = {"verdict": "wrong", "comment": "Cancelled orders never count as revenue."}

router = APIRouter(tags=["feedback"], responses=documented(401, 422, 503))


async def _own_feedback(service: Service, tenant: Tenant) -> Entries[Feedback]:
    return service.store.feedback(tenant)


Own = Annotated[Entries[Feedback], Depends(_own_feedback)]


@router.post(
    "/runs/{run_id}/feedback",
    status_code=201,
    responses=documented(400, 404, 409, 413),
    openapi_extra=documented_body(NewFeedback, EXAMPLE),
)
def create_feedback(
    request: Request,
    response: Response,
    service: Service,
    caller: Asker,
    record: OwnRun,
    new: Annotated[NewFeedback, json_body(NewFeedback)],
) -> Feedback:
    """Say that an ended run was right or wrong, so that later runs learn from it."""
    feedback = give_feedback(service.store, caller, record, new)
    response.headers["Location"] = str(request.url_for("get_feedback", feedback_id=feedback.id))
    return feedback


@router.get("/runs/{run_id}/feedback", responses=documented(404))
def list_feedback_on_run(own: Own, caller: Asker, record: OwnRun) -> Page[Feedback]:
    """The verdicts on one run, newest first."""
    verdicts = own.each(None, run_label(record.id))
    return Page(items=[v for v in verdicts if caller.only_sees in (None, v.created_by)], next=None)


@router.get("/feedback")
def list_feedback(
    own: Own,
    caller: Asker,
    scope: Scope | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Feedback]:
    """The verdicts that the caller may see, newest first."""
    return own.page(scope, cursor, limit, _label_in_sight(caller, scope))


@router.get(
    "/feedback/export",
    response_class=StreamingResponse,
    responses={200: {"description": "One task a line.", "content": {JSONL: {}}}},
)
def export_feedback(
    service: Service, own: Own, caller: Asker, scope: Scope | None = None
) -> Response:
    """The runs that were right or have an `expected` payload, as a task file for `rlmd eval`."""
    tasks = judged_tasks(service.store, own.each(scope, _label_in_sight(caller, scope)))
    lines = "".join(task.model_dump_json(exclude_defaults=True) + "\n" for task in tasks)
    return Response(lines, media_type=JSONL)


@router.get("/feedback/{feedback_id}", responses=documented(404))
def get_feedback(feedback_id: str, own: Own, caller: Asker) -> Feedback:
    """One verdict."""
    feedback = own.get(feedback_id)
    caller.require_sight(feedback.created_by, own.absence_of(feedback_id))
    return feedback


@router.post("/feedback/{feedback_id}/approve", responses=documented(404))
def approve_feedback(feedback_id: str, own: Own, caller: Asker) -> Feedback:
    """Let an analyst's verdict reach other people's runs."""

    def decide(edit: Edit[Feedback]) -> Feedback:
        feedback = own.get(feedback_id)
        feedback.approve(caller.name)
        return edit.save(feedback)

    return own.edit(decide)


@router.delete("/feedback/{feedback_id}", status_code=204, responses=documented(404))
def withdraw_feedback(feedback_id: str, own: Own, caller: Asker) -> None:
    """Withdraw a verdict, so that no later run gets it."""
    own.delete(get_feedback(feedback_id, own, caller).id)


def _label_in_sight(caller: Caller, scope: str | None) -> str | None:
    return giver_label(caller.only_sees, scope) if caller.only_sees else None
