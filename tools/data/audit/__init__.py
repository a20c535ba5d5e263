"""Rank the labels that are most likely to be wrong, from the predictions of models that have not seen them."""
