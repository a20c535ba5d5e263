"""From records and initial weights to a trained network."""
