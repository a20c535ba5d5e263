"""List the files of a data set, and find images among them."""
