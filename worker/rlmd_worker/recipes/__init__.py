"""Recipes: a solved task as one script, which needs no model."""
