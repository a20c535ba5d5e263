"""The images that are most worth labelling next."""
