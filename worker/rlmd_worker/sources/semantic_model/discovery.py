"""Asking a model for its schema. An identity may be allowed only some parts of it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

from pydantic.alias_generators import to_snake

from rlmd.contract.documents import Document
from rlmd.contract.semantic_models import SemanticSchema
from rlmd.contract.sources import SemanticModelSource
from rlmd.errors import SourceError
from rlmd_worker.sources.semantic_model.client import Client, Refusal
from rlmd_worker.sources.semantic_model.queries import Rows, execute, execute_arrow

PARTS: dict[str, type[Document]] = {
    part: get_args(field.annotation)[0] for part, field in SemanticSchema.model_fields.items()
}


def require_access(client: Client, model: SemanticModelSource) -> None:
    execute(client, model, 'EVALUATE ROW("ok", 1)')


def discover(client: Client, model: SemanticModelSource) -> SemanticSchema:
    """The parts that were refused are left unset."""
    with ThreadPoolExecutor(len(PARTS), "schema") as threads:
        asked = {part: threads.submit(_read, client, model, part) for part in PARTS}
    parts: dict[str, Any] = {}
    for part, answer in asked.items():
        if not isinstance(answer.exception(), Refusal):
            parts[part] = [_entry(PARTS[part], row) for row in answer.result()]
    if not parts.keys() & {"columns", "measures"}:
        require_access(client, model)
        raise SourceError(
            "The model answers queries but will not list its columns or measures, which can need "
            f'write permission. Describe them in the handle\'s "schema". '
            f"{asked['columns'].exception()}"
        )
    return SemanticSchema(**parts)


def _read(client: Client, model: SemanticModelSource, part: str) -> Rows:
    query = f"EVALUATE INFO.VIEW.{part.upper()}()"
    try:
        rows = execute(client, model, query)
    except Refusal as first:
        # Only the Arrow route promises INFO functions, but only the JSON route is on every plan.
        try:
            rows = execute_arrow(client, model, query)
        except Refusal:
            raise first from None
    named = ({to_snake(key.strip("[]")): value for key, value in row.items()} for row in rows)
    return [row for row in named if row.get("data_category") != "RowNumber"]


def _entry(kind: type[Document], row: dict[str, Any]) -> Document:
    given = {name: row[name] for name in kind.model_fields if row.get(name) is not None}
    try:
        return kind.model_validate(given, strict=False)
    except ValueError:
        raise SourceError(
            'Power BI lists its schema in an unknown form. Give it in the handle\'s "schema".'
        ) from None
