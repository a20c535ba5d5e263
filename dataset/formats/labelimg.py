"""Another import path for `voc.labelimg_xml`."""

from shardline.dataset.formats.voc import labelimg_xml

__all__ = ["labelimg_xml"]
