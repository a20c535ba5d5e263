"""Storage in buckets. Use it through `core.storage`, which imports it only for a location in a bucket.

`objects` is the back end for Google Cloud Storage, with `client` and `ranges` as its parts. `lease`, `mirror` and
`transfers` work on any `BucketBackend`.
"""
