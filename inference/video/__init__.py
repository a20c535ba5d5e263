"""Frames from video files, streams and cameras, and video files from frames. It needs no TensorFlow."""
