"""The types that hold a data set, and the files that store them."""
