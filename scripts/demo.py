"""Starts the service, submits the sales example over HTTP, and shows its turns live."""

import json
import os
import secrets
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness.model import ScriptedModel
from harness.service import Served, environment
from rlmd.cli.turns import TurnPrinter
from rlmd.contract.events import EVENT

EXAMPLE = Path(__file__).parent.parent / "examples" / "sales"


def choose_model(stack: ExitStack) -> dict[str, str]:
    if "RLMD_MODEL" in os.environ:
        print(f"Using the model {os.environ['RLMD_MODEL']}.")
        return environment(**{k: v for k, v in os.environ.items() if k.startswith("RLMD_MODEL")})
    print(
        "RLMD_MODEL is not set, so the model's replies are recorded ones.\n"
        "The service, the sandbox, the checks and the answer are real."
    )
    replies = (EXAMPLE / "replies.md").read_text().split("\n---\n")
    model = stack.enter_context(ScriptedModel())
    model.script("", *replies)
    return environment(model.url)


def main() -> int:
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        variables = choose_model(stack) | {"RLMD_API_KEY": secrets.token_urlsafe()}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rlmd-demo-")))
        print("\nStarting `rlmd serve`…")
        api = stack.enter_context(Served(folder, variables)).caller
        spec = json.loads((EXAMPLE / "task.json").read_text())
        spec["inputs"]["sales"] = api.upload("sales.csv", (EXAMPLE / "sales.csv").read_bytes())
        print(f"POST /files  sales.csv\nPOST /runs   {spec['task']}")
        run_id = api.submit(spec)
        print(f"GET  /runs/{run_id}/events\n")
        printer = TurnPrinter()
        for event in api.events(run_id):
            printer.show(EVENT.validate_python(event))
        run = api.result(run_id)
        print(f"\nGET  /runs/{run_id}/result\n{json.dumps(run['payload'], indent=2)}")
        return 0 if run["status"] == "succeeded" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as error:
        sys.exit(str(error))
