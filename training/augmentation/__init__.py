"""Random changes to a batch of training images and their labels."""
