"""What several stages know about images and models."""
