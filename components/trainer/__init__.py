"""Trainer: fit a network to the records and export it."""
