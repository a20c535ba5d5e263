"""Run a finished model, and export it."""
