"""The bundled file tools. The first argument names one."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

ROOT = Path(os.environ["RLMD_SANDBOX_ROOT"])
INPUTS = Path(os.environ["RLMD_INPUTS_ROOT"])
WINDOW_CHARACTERS = 3000  # With its escapes, a window still fits in a cell's printed output.
MAX_EDIT_BYTES = 64 * 2**20


class Refused(Exception):
    """The message says what to do instead."""


def read_file(path: str, line: int = 1, column: int = 1, max_lines: int = 100) -> dict[str, Any]:
    window, room, last = [], WINDOW_CHARACTERS, 0
    with open(_open(path), encoding="utf-8-sig") as file:
        for last, at, piece in _pieces(file):
            if last < line or (last == line and at + len(piece) <= column):
                continue
            if last == line and at < column:
                piece, at = piece[int(column) - at :], int(column)
            if last >= line + max_lines or (len(piece) > room and at == 1 and window):
                return {"content": "".join(window), "next": {"line": last}}
            window.append(piece[:room])
            if len(piece) > room:
                return {"content": "".join(window), "next": {"line": last, "column": at + room}}
            room -= len(piece)
    if line > max(last, 1):
        raise Refused(f"it has only {last} lines")
    return {"content": "".join(window)}


def write_file(path: str, content: str) -> dict[str, Any]:
    target = _writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    return {"bytes": _replace(target, content)}


def edit_file(path: str, old: str, new: str, replace_all: bool = False) -> dict[str, Any]:
    target = _writable(path)
    with open(_open(path), encoding="utf-8", newline="") as file:
        if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
            raise Refused(f"it is over {MAX_EDIT_BYTES // 2**20} MiB; change it with code")
        text = file.read()
    # read_file shows every line end as \n, so that is how they come back.
    if "\r\n" in text and (old not in text or text.count("\r\n") == text.count("\n")):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    if (first := text.find(old)) < 0:
        raise Refused("`old` is not in it; copy the text exactly")
    if not replace_all and text.find(old, first + 1) >= 0:
        raise Refused("`old` is in it more than once; give more text, or set replace_all")
    _replace(target, text.replace(old, new))
    return {"replaced": text.count(old)}


def list_dir(path: str = ".", start: int = 0, max_entries: int = 100) -> dict[str, Any]:
    names = sorted(os.listdir(_open(path, stat.S_IFDIR)))
    end = int(start + max_entries)
    entries = [_entry(ROOT / path / name) for name in names[int(start) : end]]
    return {"entries": entries} | ({"next": {"start": end}} if end < len(names) else {})


def _entry(path: Path) -> dict[str, Any]:
    real, kind, size = Path(os.path.realpath(path)), "link", None
    if _is_readable(real) and real.exists():
        kind, size = ("dir", None) if real.is_dir() else ("file", real.stat().st_size)
    return {"name": os.fsencode(path.name).decode(errors="replace"), "type": kind, "bytes": size}


def _pieces(file: IO[str]) -> Iterator[tuple[int, int, str]]:
    """Each with its line and column. A line comes in pieces, since it may be the whole file."""
    line = column = 1
    while piece := file.readline(2**16):
        if "\0" in piece:
            raise UnicodeError
        yield line, column, piece
        line, column = (line + 1, 1) if piece.endswith("\n") else (line, column + len(piece))


def _is_readable(real: Path) -> bool:
    return real.is_relative_to(ROOT) or real.is_relative_to(INPUTS)


def _open(path: str, kind: int = stat.S_IFREG) -> int:
    if not _is_readable(Path(os.path.realpath(ROOT / path))):
        raise Refused("it is outside the working folder")
    descriptor = os.open(ROOT / path, os.O_RDONLY | os.O_NONBLOCK)
    # Again, on what was opened: a cell's thread may have changed a link meanwhile.
    if not _is_readable(Path(f"/proc/self/fd/{descriptor}").readlink()):
        raise Refused("it is outside the working folder")
    if stat.S_IFMT(os.fstat(descriptor).st_mode) != kind:
        raise Refused("it is not a folder" if kind == stat.S_IFDIR else "it is not a file")
    return descriptor


def _writable(path: str) -> Path:
    """For a clear message. The kernel is what holds writes to the folder."""
    real = Path(os.path.realpath(ROOT / path))
    if real.is_relative_to(INPUTS):
        raise Refused("it is a read-only input; write to another name")
    if not real.is_relative_to(ROOT):
        raise Refused("it is outside the working folder")
    if real.is_dir():
        raise Refused("it is a folder")
    return real


def _replace(target: Path, text: str) -> int:
    """All or nothing, so that a full disk loses no text."""
    spare = target.with_name(f".{os.urandom(8).hex()}")
    try:
        size = spare.write_bytes(text.encode())
        spare.replace(target)
    finally:
        spare.unlink(missing_ok=True)
    return size


def main() -> int:
    tool = {each.__name__: each for each in (read_file, write_file, edit_file, list_dir)}
    arguments = json.load(sys.stdin)
    try:
        print(json.dumps(tool[sys.argv[1]](**arguments)))
        return 0
    except UnicodeError:
        reason = "it is not UTF-8 text; open it with code"
    except OSError as error:
        reason = str(error.strerror)
    except (Refused, ValueError) as error:
        reason = str(error)
    print(json.dumps({"error": f"{arguments.get('path', '.')[:200]}: {reason}"}))
    return 1


if __name__ == "__main__":
    sys.exit(main())
