"""The cases that need an NVIDIA card. Their aims are for one H100, and a time's baseline is its aim."""
