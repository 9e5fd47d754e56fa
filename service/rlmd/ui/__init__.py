"""The inspector: one rendering of a run, and the page that follows runs live."""
