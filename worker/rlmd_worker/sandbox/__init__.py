"""Confined Python processes. Keep this file free of imports: the fork server loads it."""
