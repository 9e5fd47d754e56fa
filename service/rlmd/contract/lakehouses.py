"""The `$lakehouse` handle."""

from pydantic import Field

from rlmd.contract.documents import Document, Reference


class LakehouseHandle(Document):
    reference: Reference = Field(alias="$lakehouse")
