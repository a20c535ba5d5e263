"""Score a model, compare it with published ones, and report on it."""
