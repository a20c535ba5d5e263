"""Object detection. Detections are matched with the true boxes once, and all figures follow from the matches."""
