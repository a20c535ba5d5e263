"""Shardline measured beside what people use today. `make bench` runs it; docs/performance.md has the method."""
