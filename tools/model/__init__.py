"""Tools that work with a finished model."""
