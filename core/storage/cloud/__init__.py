"""Storage in buckets. Use it through `core.storage`, which imports it only for a location in a bucket.

`gcs` and `s3` each complete `bucket.Bucket`. `lease` and `mirror` work on either.

They use the providers' own clients, because no library for both does what is needed. obstore gives no CRC-32C, so
checking an artifact would download it; it has no conditional deletion for the lease; and it sends a conditional write
as one request, which a poor link never completes. fsspec's s3fs has no CRC-32C either, and cannot renew a lease.
"""
