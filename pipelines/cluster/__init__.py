"""Compile, submit and schedule the pipeline for a cluster."""
