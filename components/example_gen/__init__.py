"""ExampleGen: read a data set, check it, and give it a label map and splits."""
