"""Work that is not the pipeline."""
