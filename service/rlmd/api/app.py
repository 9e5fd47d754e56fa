"""The FastAPI application and its OpenAPI document."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from rlmd import __version__
from rlmd.api.bodies import BODY_MODELS
from rlmd.api.mcp import endpoint as mcp
from rlmd.api.problems import Problem, document_full_storage, install_problems
from rlmd.api.routes import (
    access,
    batches,
    definitions,
    feedback,
    files,
    guidelines,
    health,
    inspector,
    logs,
    recipes,
    runs,
    skills,
    sources,
    tools,
    usage,
)
from rlmd.contract.events import EVENT

ROUTE_GROUPS = (
    files,
    sources,
    runs,
    logs,
    inspector,
    recipes,
    batches,
    definitions,
    feedback,
    guidelines,
    skills,
    tools,
    access,
    usage,
    health,
    mcp,
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        schemas = document["components"]["schemas"]
        unseen: dict[str, TypeAdapter[Any]] = {"Event": EVENT, "Problem": TypeAdapter(Problem)}
        unseen |= {model.__name__: TypeAdapter(model) for model in BODY_MODELS}
        for name, adapter in sorted(unseen.items()):
            schema = adapter.json_schema(ref_template="#/components/schemas/{model}")
            schemas = schema.pop("$defs", {}) | {name: schema} | schemas
        document["components"]["schemas"] = dict(sorted(schemas.items()))
        document_full_storage(document["paths"])
        return document


def create_app() -> FastAPI:
    """Set `app.state.context` before serving."""
    app = _App(
        title="rlmd",
        version=__version__,
        summary="Checked, durable, contained data tasks for language models, as HTTP jobs.",
        docs_url=None,  # FastAPI's own page would run a CDN's script beside the inspector's key.
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for group in ROUTE_GROUPS:
        app.include_router(group.router)
    install_problems(app)
    return app
