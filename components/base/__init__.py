"""What the five stages share."""
