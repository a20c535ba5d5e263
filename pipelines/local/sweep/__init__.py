"""A sweep: several trials of settings in one warm process, of which only the best is exported and scored."""
