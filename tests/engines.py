from harness.model import Reply, cell

ENGINES = ("default", "dspy", "adaptive")


def reply_for(engine, code):
    if engine != "dspy":
        return Reply(cell(code))
    return Reply(
        f"[[ ## plan ## ]]\nGo on.\n\n[[ ## code ## ]]\n{cell(code)}\n\n[[ ## completed ## ]]"
    )
