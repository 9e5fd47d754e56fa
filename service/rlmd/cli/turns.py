"""Showing a run's events in a terminal as they happen."""

from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text

from rlmd.cli.printing import inert
from rlmd.contract.events import (
    CellFinished,
    Event,
    HostCalled,
    ModelReplied,
    ModelRetrying,
    RecipeCompared,
    ReplayDiverged,
    RunFinished,
    SandboxRebuilt,
    SubmissionChecked,
)
from rlmd.contract.plain_words import in_words, is_abstention
from rlmd.contract.results import Outcome, RunError, Status
from rlmd.contract.run_folder import SCRIPT
from rlmd.ui.wording import dollars

VERDICT_STYLES = {"passed": "green", "failed": "red", "error": "red", "skipped": "dim"}


class TurnPrinter:
    """Prints a run's events to standard error as they happen."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, highlight=False)

    def show(self, event: Event) -> None:
        match event:
            case ModelReplied():
                self._console.rule(f"Turn {event.turn}", align="left", style="dim")
                if event.code is None:
                    self.note(event.content or "(an empty reply)", "yellow")
                else:
                    code = Syntax(inert(event.code), "python", theme="ansi_dark", word_wrap=True)
                    self._console.print(Padding(code, (0, 2)))
            case ModelRetrying():
                self.note(event.sentence, "yellow")
            case CellFinished():
                self.note(event.output, "cyan")
                self.note(event.error or "", "red")
            case SubmissionChecked():
                for check in event.checks:
                    line = f"{check.name} {check.verdict}: {check.message or ''}"
                    self.note(line.removesuffix(": "), VERDICT_STYLES[check.verdict])
            case HostCalled(progress=str(sentence)):
                self.note(sentence)
            case RecipeCompared(changes=[_, *_]):
                self.note(" ".join(["The recipe's script is not run.", *event.changes]), "yellow")
            case SandboxRebuilt():
                self.note(" ".join(["The sandbox was rebuilt.", *event.differences]), "yellow")
            case ReplayDiverged():
                self.note(f"Diverges in {event.part}.", "bold yellow")
                self.note(f"recorded: {event.recorded}\nreplayed: {event.replayed}", "yellow")
            case RunFinished():
                self._console.rule(style="dim")
                self._conclude(event)

    def _conclude(self, end: RunFinished) -> None:
        failure = "bold yellow" if is_abstention(end.error) else "bold red"
        self.note(_conclusion(end), failure if end.error else "bold green")
        account = Text(inert(f"\n{in_words(end)}\n"))
        account.highlight_regex(r"(?m)^\S.*", "bold")
        self._console.print(account, soft_wrap=True)

    def leave_files(self, folder: Path, script: str | None) -> None:
        """Saves the script beside the trajectory, and says where both are."""
        self.note(f"The trajectory and any artifacts are in {folder}")
        if script:
            (folder / SCRIPT).write_text(script, encoding="utf-8")
            self.note(f"The script that made the answer is {folder / SCRIPT}")

    def note(self, text: str, style: str = "dim") -> None:
        if text.strip():
            self._console.print(Text(inert(text.rstrip()), style), soft_wrap=True)


def _conclusion(event: RunFinished) -> str:
    usage = event.usage
    cost = dollars(usage.total_cost_usd)
    tokens = usage.prompt_tokens + usage.completion_tokens
    account = f"turns: {event.turns}, tokens: {tokens:,}, cost: {cost}"
    return f"{ending(event.status, event.outcome, event.error)}; {account}"


def ending(status: Status, outcome: Outcome | None, error: RunError | None) -> str:
    if is_abstention(error):
        return "no answer"
    return f"{status} ({outcome})" if outcome else status
