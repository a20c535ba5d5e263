"""Transform: decode and resize once, shuffle, and write balanced TFRecord shards."""
