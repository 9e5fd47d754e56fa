"""A client for rlmd that needs only httpx."""
