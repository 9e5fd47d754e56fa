"""Logs, as one JSON object a line on standard error."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from rlmd.redaction import Redactor
from rlmd.settings import Settings

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)


def facts(**values: object) -> dict[str, object]:
    """For a log call's `extra`."""
    return {"facts": values}


class _JsonFormatter(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__()
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "run_id": current_run.get(),
            **getattr(record, "facts", {}),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        shown = {name: value for name, value in line.items() if value is not None}
        return json.dumps(
            {name: self._redact(v) if isinstance(v, str) else v for name, v in shown.items()}
        )


def configure_logs(settings: Settings, level: str | None = None) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(Redactor(settings)))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("rlmd", "rlmd_worker"):
        logging.getLogger(package).setLevel((level or settings.log_level).upper())
