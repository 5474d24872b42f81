"""From image files and arrays to rows of pixels in the form of the training images."""

from hotprop.encoding.images.encoding import EncodedImages, ImageEncoding

__all__ = ["EncodedImages", "ImageEncoding"]
