"""Commands that set a project up and check a machine."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from rlmd.cli.options import EXIT_FAILED, Config, DataDir, settings_from
from rlmd.errors import SetupError
from rlmd.settings import EXAMPLE_MODEL

STARTER = Path(__file__).parent / "starter"
NEXT_STEPS = (
    f"export RLMD_MODEL={EXAMPLE_MODEL} OPENAI_API_KEY=...  # or another litellm model and its key",
    "rlmd doctor --config rlmd.toml",
    "rlmd run example/task.json --config rlmd.toml",
    "rlmd serve --config rlmd.toml",
)


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Made if it is missing.")] = Path(),
) -> None:
    """Write settings and an example task, with its data, tool, skill and agent."""
    names = sorted(
        path.relative_to(STARTER)
        for path in STARTER.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    )
    # The files only work together, so it is all of them or none.
    if taken := [str(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise SetupError(f"Choose another folder: this would overwrite {', '.join(taken)}.")
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in names:
            with (folder / name).open("xb") as file:
                file.write((STARTER / name).read_bytes())
            print(f"Wrote {folder / name}")
    except OSError as error:
        raise SetupError(f"Choose another folder: {error}.") from None
    moves = [] if folder.samefile(".") else [f"cd {shlex.quote(str(folder.absolute()))}"]
    print("\nNext:", *moves, *NEXT_STEPS, sep="\n  ")


def doctor(data_dir: DataDir = None, config: Config = None) -> None:
    """Try the sandbox, Redis, a model call, the store, Qdrant and LibreOffice. Exits 1 on FAIL."""
    from rlmd.cli.doctor import examine

    failed = False
    for finding in examine(settings_from(data_dir=data_dir, config=config)):
        print(f"{finding.verdict:4}  {finding.part:7}  {finding.text}", flush=True)
        failed = failed or finding.verdict == "FAIL"
    if failed:
        raise Exit(EXIT_FAILED)
