"""The formats of labelling tools, training services and public collections, which Shardline reads but never writes."""
