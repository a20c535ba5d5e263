"""Export a network, and run what was exported."""
