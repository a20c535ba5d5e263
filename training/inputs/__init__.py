"""The batches that training reads: images from records, or cached features."""
