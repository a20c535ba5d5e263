"""The five stages, one folder each."""
