"""The `$semantic_model` input: a Power BI semantic model, over the REST API."""

from rlmd_worker.sources.semantic_model.connection import SemanticModel

__all__ = ["SemanticModel"]
