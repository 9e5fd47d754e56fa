"""What a run reports about the workbooks that it delivers."""

from pydantic import BaseModel


class WorkbookReport(BaseModel):
    name: str
