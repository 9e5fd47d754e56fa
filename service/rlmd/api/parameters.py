"""Query parameters and headers that several routes take."""

from typing import Annotated

from fastapi import Header, Query
from pydantic import AfterValidator

Cursor = Annotated[str | None, Query(max_length=100)]
Limit = Annotated[int, Query(ge=1, le=500)]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="For 24 hours, a repeat of the request gets the same id."),
    AfterValidator(lambda key: key and key.strip('"')),
]
