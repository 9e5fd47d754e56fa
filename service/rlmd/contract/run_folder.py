"""What the command line keeps in a run's folder, whether the run was local or at a service."""

TRAJECTORY = "trajectory.jsonl"
ARTIFACTS = "artifacts"
SCRIPT = "script.py"
KEPT = "kept"
"""The files, by their hashes, that a replay of a local run needs."""
