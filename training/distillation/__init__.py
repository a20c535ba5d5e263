"""What a teacher gives its student. It sees each image once, before training, so a step costs no more with it."""
