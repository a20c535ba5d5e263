"""Divide a data set into train, eval and test."""
