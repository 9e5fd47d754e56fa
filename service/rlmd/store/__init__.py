"""What outlives a process: Redis for live state, the blob store for the rest."""
