"""The most that is read. Each limit lies well above real data, and input past it is refused before it is loaded."""

MB = 1_000_000

MAX_IMAGE_BYTES = 1000 * MB
MAX_SIDECAR_BYTES = 20 * MB  # the annotation of one image, a label map or a list of class names
MAX_TABLE_BYTES = 2000 * MB  # a COCO JSON, a CSV or a list of images
MAX_NESTING = 100
MAX_BOXES_PER_IMAGE = 20_000
MAX_UNPACKED_BYTES = 500_000 * MB
MAX_UNPACK_RATIO = 200  # images hardly shrink in a zip; applied from MAX_IMAGE_BYTES on
