"""What describes a model: catalogue, spec and card. No TensorFlow."""
