"""A program that has LibreOffice calculate workbooks. Its arguments are `LIBRARY FILE...`.

Each file is saved under its own name in the working folder. The `soffice` command insists on a
Unix socket, which no confined process may have, so this calls LibreOfficeKit, the same code as a
library.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

_POINTER, _TEXT = ctypes.c_void_p, ctypes.c_char_p
# Positions in LibreOfficeKit.h's tables of methods, which only ever grow at the end.
_DOCUMENT_LOAD, _SAVE_AS = 2, 2


def _method(owner: int, position: int, result: Any, *parameters: Any) -> Any:
    table = ctypes.cast(owner, ctypes.POINTER(ctypes.POINTER(_POINTER)))[0]
    return ctypes.CFUNCTYPE(result, _POINTER, *parameters)(table[position])


def _url(path: Path) -> bytes:
    return path.absolute().as_uri().encode()


def main() -> None:
    library, *files = map(Path, sys.argv[1:])
    start = ctypes.CDLL(str(library), os.RTLD_LAZY).libreofficekit_hook_2
    start.restype, start.argtypes = _POINTER, (_TEXT, _TEXT)
    if not (office := start(bytes(library.parent), _url(Path.home() / "profile"))):
        sys.exit("LibreOffice did not start.")
    for file in files:
        document = _method(office, _DOCUMENT_LOAD, _POINTER, _TEXT)(office, _url(file))
        save = document and _method(document, _SAVE_AS, ctypes.c_int, _TEXT, _TEXT, _TEXT)
        if not (save and save(document, _url(Path(file.name)), b"xlsx", None)):
            sys.exit(f"LibreOffice could not calculate {file.name}.")
    os._exit(0)  # Its own shutdown is slow, and may crash.


if __name__ == "__main__":
    main()
