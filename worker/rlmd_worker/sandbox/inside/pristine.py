"""Undoes a cell's patches to what the runtime itself depends on."""

import builtins
import json
import sys
from builtins import setattr  # Bound now, since a cell may replace it.
from typing import Any

from . import open_files

_OWNERS = (builtins, json, json.encoder, json.decoder, json.JSONEncoder, json.JSONDecoder)


class Pristine:
    def __init__(self) -> None:
        open_files.track()
        self._saved = [(owner, vars(owner), dict(vars(owner))) for owner in _OWNERS]
        self._recursion_limit = sys.getrecursionlimit()

    def restore(self) -> None:
        for owner, current, saved in self._saved:
            for name, value in saved.items():
                if name not in current or current[name] is not value:
                    setattr(owner, name, value)
        sys.setrecursionlimit(max(self._recursion_limit, sys.getrecursionlimit()))
        sys.stdin = sys.__stdin__
        sys.stdout = _usable(sys.__stdout__, 1)
        sys.stderr = _usable(sys.__stderr__, 2)


def _usable(stream: Any, fd: int) -> Any:
    if stream.buffer is None or stream.closed:
        return open(fd, "w", buffering=1, errors="backslashreplace", closefd=False)
    return stream
