"""Guideline memory: mining finished runs, and advising later ones."""
