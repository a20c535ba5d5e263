"""The SavedModel's graph: from encoded images to its signatures' outputs."""
