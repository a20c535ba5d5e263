"""Labels in CSV and TSV tables: boxes, or one class for each image."""
