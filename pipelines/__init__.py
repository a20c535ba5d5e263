"""The one pipeline, and the ways to run it."""
