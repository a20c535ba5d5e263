"""Networks and what describes them. The files in this folder itself need no TensorFlow, except `runtime`."""
