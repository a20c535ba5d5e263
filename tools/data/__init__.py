"""Tools that work on data alone."""
