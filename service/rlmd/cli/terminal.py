"""Reading what a person types: requests, and replies to a run's questions."""

import os
import select
import sys
from collections.abc import Callable
from datetime import UTC, datetime

from rlmd.cli.printing import inert
from rlmd.contract.documents import validate
from rlmd.contract.questions import Question, Reply
from rlmd.errors import Invalid

STANDARD_INPUT = 0
POLL_S = 0.2


def read_line(prompt: str, gives_up: Callable[[], bool] = lambda: False) -> str | None:
    """The next line that is not blank. None at the end of the input, or once it `gives_up`."""
    while True:
        print(prompt, end="", file=sys.stderr, flush=True)
        typed = _typed(gives_up)
        if not (typed and os.isatty(STANDARD_INPUT)):  # Or the terminal has echoed the newline.
            print(file=sys.stderr)
        if not typed:
            return None
        if line := typed.decode(errors="replace").strip():
            return line


def ask(
    question: Question, reply_by: datetime, is_cancelled: Callable[[], bool] = lambda: False
) -> str | None:
    """None if no reply came."""
    options = question.options or []
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    if any(option.strip().isdigit() for option in options):
        numbered = {}  # A number could mean either.
    listed = [f"{n}. {option}" for n, option in numbered.items()] or [f"- {o}" for o in options]
    print(inert("\n  ".join([f"\n{question.text}", *listed])), file=sys.stderr)
    while line := read_line("Reply: ", lambda: is_cancelled() or datetime.now(UTC) >= reply_by):
        try:
            return validate(Reply, {"text": numbered.get(line, line)}).text
        except Invalid as error:
            print(error, file=sys.stderr)
    return None


def _typed(gives_up: Callable[[], bool]) -> bytes:
    """Unbuffered, since `select` cannot see lines that a buffer has read ahead."""
    typed = bytearray()
    while not typed.endswith(b"\n"):
        if gives_up():
            return b""
        if select.select([STANDARD_INPUT], [], [], POLL_S)[0]:
            if not (byte := os.read(STANDARD_INPUT, 1)):
                break
            typed += byte
    return bytes(typed)
