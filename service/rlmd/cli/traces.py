"""Commands that show a run's log."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from rlmd.cli.options import read_file
from rlmd.cli.printing import inert
from rlmd.contract.run_folder import ARTIFACTS, KEPT
from rlmd.errors import RequestError

if TYPE_CHECKING:
    from rlmd.contract.history import History
    from rlmd.contract.report import Report
    from rlmd.contract.results import FileFacts

app = Typer(help="Read a trajectory.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def inspect(
    trajectory: Annotated[Path, Argument(help="A run's JSONL log.")],
    html: Annotated[Path | None, Option(help="Also write the inspector's page here.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    script: Annotated[
        bool, Option("--script", help="Print only the script that made the answer.")
    ] = False,
) -> None:
    """Print a run's answer and what it rests on, then where its time and tokens went."""
    from rlmd.contract.history import parse_trajectory
    from rlmd.contract.report import report_of

    history = parse_trajectory(read_file(trajectory))
    if html:
        _write_page(history, trajectory, html)
    report = report_of(history)
    if script:
        print(inert(_script_of(history)))
    else:
        print(report.model_dump_json(indent=2) if as_json else inert(_as_text(report)))


def _script_of(history: "History") -> str:
    from rlmd.contract.events import RunFinished

    end = history.last(RunFinished)
    if not (end and end.explanation and end.explanation.script):
        raise RequestError("This run has no script. To see each turn's code, use --html.")
    return end.explanation.script


def _write_page(history: "History", trajectory: Path, page: Path) -> None:
    from rlmd.ui.pages import render_run

    def read(file: "FileFacts") -> bytes:
        """Only the very file that the log describes, wherever the log's name for it may point."""
        for place in (Path(ARTIFACTS, file.name), Path(KEPT, file.sha256)):
            path = trajectory.parent / place
            if path.is_file() and path.stat().st_size == file.size:
                content = path.read_bytes()
                if hashlib.sha256(content).hexdigest() == file.sha256:
                    return content
        raise FileNotFoundError(file.name)

    try:
        if page.exists() and page.samefile(trajectory):
            raise RequestError(f"{page} is the trajectory itself; name another file for --html.")
        content = render_run(history, read)
        page.write_text(content, encoding="utf-8")
    except OSError as error:
        raise RequestError(f"{page} cannot be written: {error.strerror}.") from None


def _as_text(report: "Report") -> str:
    from rlmd.cli.turns import ending
    from rlmd.ui.wording import duration, headlines, time_parts

    lines = [f"{report.run_id} {ending(report.status, report.outcome, report.error)}", ""]
    if report.in_words:
        lines += [report.in_words, ""]
    if not report.error:
        lines += [report.why, ""]
    for name, figure, remark in headlines(report):
        lines.append(f"{name:<12}{figure}" + (f" ({remark})" if remark else ""))
    split = (f"{name} {duration(seconds)}" for name, seconds in time_parts(report).items())
    lines.append(f"{'Time split':<12}{', '.join(split)}")
    if error := report.last_error:
        lines.append(f"{'Last error':<12}turn {error.turn}: {error.message}")
    row = "{:>4}{:>13}{:>13}{:>13}{:>10}  {}".format
    if report.by_turn:
        lines += ["", row("Turn", "Model", "Execution", "Checks", "Tokens", "")]
    for turn in report.by_turn:
        times = map(duration, (turn.model_s, turn.execution_s, turn.checks_s))
        lines.append(row(turn.turn, *times, f"{turn.tokens:,}", ", ".join(turn.labels)))
    return "\n".join(line.rstrip() for line in lines)
