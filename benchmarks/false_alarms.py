"""Counts what the invented-numbers check flags in the trajectories under a folder."""

import sys
from pathlib import Path

from rlmd.contract.events import SubmissionChecked
from rlmd.contract.history import History, parse_trajectory
from rlmd_worker.checks.invented import invented_numbers


def main() -> None:
    submissions = flagged = 0
    for path in sorted(Path(sys.argv[1]).rglob("*.jsonl")):
        events = parse_trajectory(path.read_bytes()).events
        for event in events:
            if isinstance(event, SubmissionChecked):
                submissions += 1
                if figures := invented_numbers(History(events[: event.number - 2]), event.payload):
                    flagged += 1
                    print(f"{path}, turn {event.turn}: {figures}")
    print(f"{flagged} of {submissions} submissions were flagged")


if __name__ == "__main__":
    main()
