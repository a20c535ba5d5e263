"""`shardline serve`: a model behind HTTP.

A request passes from `app` through `bodies` and `inference` to `batching`, which runs the model that `versions` holds.
Then `tally` counts its answers, and `capture` may keep its images.
"""
