"""The networks in TensorFlow. Importing any module here takes seconds."""

import shardline.models.runtime  # noqa: F401  (before Model Garden imports TensorFlow with its defaults)
