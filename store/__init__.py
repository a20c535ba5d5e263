"""The root: its layout, artifacts, runs and versions."""
