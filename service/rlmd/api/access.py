"""Who may use each route, and what the audit log calls its use. Routes go by their function's name.

An admin may use every route, and an auditor every GET. An analyst may use only those listed here,
so a new route is closed to analysts until it is added.
"""

from collections.abc import Collection

from rlmd.contract.audit import Action
from rlmd.contract.callers import Role

# Where these take a run, a batch or an upload, `Caller.require_sight` checks whose it is.
FOR_ANALYSTS = {
    *("upload_file", "list_files", "get_file", "download_file", "delete_file", "list_sources"),
    *("start_run", "list_runs", "get_run", "get_result", "cancel_run", "replay_run", "delete_run"),
    *("reply_to_run", "get_spec"),
    *("stream_events", "get_trajectory", "get_artifact", "get_report", "inspect_run"),
    *("list_recipes", "get_recipe", "export_recipe", "list_versions", "get_version"),
    "compare_versions",
    *("start_batch", "list_batches", "get_batch", "get_batch_results", "stream_batch_events"),
    *("cancel_batch", "retry_batch", "delete_batch"),
    *("list_skills", "get_skill", "list_tools", "list_agents"),
    *("list_definitions", "get_definition", "create_feedback", "withdraw_feedback"),
    *("list_feedback", "list_feedback_on_run", "get_feedback", "export_feedback"),
    "get_usage",
}

ACTIONS_BY_METHOD: dict[str, Action] = {"GET": "read", "DELETE": "deleted"}
ACTIONS_BY_ROUTE: dict[str, Action | None] = {
    # A run's start is recorded in the same step that creates the run.
    "start_run": None,
    "replay_run": None,
    "download_file": "downloaded",
    "start_batch": "started",
    "get_batch_results": "downloaded",
    "get_artifact": "downloaded",
    "get_trajectory": "downloaded",
    "export_recipe": "downloaded",
    "export_guidelines": "downloaded",
    "export_feedback": "downloaded",
}


def role_for(roles: Collection[Role], method: str, route: str) -> Role | None:
    """The widest of the caller's roles that allows the route, if any does."""
    if "admin" in roles:
        return "admin"
    if "auditor" in roles and method == "GET":
        return "auditor"
    if "analyst" in roles and route in FOR_ANALYSTS:
        return "analyst"
    return None


def action_of(method: str, route: str) -> Action | None:
    return ACTIONS_BY_ROUTE.get(route, ACTIONS_BY_METHOD.get(method, "changed"))
