"""Frames from video files and cameras, and video files from frames. It needs no TensorFlow."""
