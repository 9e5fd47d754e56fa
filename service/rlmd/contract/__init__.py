"""Specs, events and records as callers see them. Nothing here does I/O."""
