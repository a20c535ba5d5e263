"""Settings, storage, data types and utilities that every stage shares. Nothing here imports TensorFlow."""
