"""Cloud Storage. Reach it through `core.storage`, which imports this only when it meets a gs:// location."""
