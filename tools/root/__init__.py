"""Tools that look after a root."""
