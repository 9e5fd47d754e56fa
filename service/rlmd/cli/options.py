"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rlmd.errors import RequestError

if TYPE_CHECKING:
    from rlmd.settings import Settings

EXIT_FAILED = 1
EXIT_UNUSABLE = 2

Config = Annotated[Path | None, Option(help="A settings file, such as rlmd.toml.")]
DataDir = Annotated[Path | None, Option(help="Where state is kept.  [default: rlmd-data]")]
Url = Annotated[str, Option(envvar="RLMD_URL", help="The service's address.")]
LOCAL_URL = "http://127.0.0.1:8000"
AnyScope = Annotated[str | None, Option(help="Only this scope.")]
AsJson = Annotated[bool, Option("--json", help="Print the whole run as JSON, and no turns.")]
Definitions = Annotated[
    Path | None, Option(help="A CSV or YAML file that says what your terms mean.")
]


def refuse_definitions_with_url(definitions: Path | None, url: str | None) -> None:
    if definitions and url:
        raise RequestError("A service uses its own definitions; try `rlmd definitions import`.")


def settings_from(**options: Any) -> "Settings":
    from rlmd.settings import load_settings

    return load_settings(**options)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def make_out_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RequestError(f"Choose another --out: {error}.") from None


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RequestError(f"{path} cannot be read: {error.strerror}.") from None
