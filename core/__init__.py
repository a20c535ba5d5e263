"""Plumbing shared by every stage. Nothing here imports TensorFlow."""
