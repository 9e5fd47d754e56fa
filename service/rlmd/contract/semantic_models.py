"""The `$semantic_model` handle."""

from pydantic import Field

from rlmd.contract.documents import Document, Reference


class SemanticModelHandle(Document):
    reference: Reference = Field(alias="$semantic_model")
