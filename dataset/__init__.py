"""From files in any format to a checked and split data set."""
