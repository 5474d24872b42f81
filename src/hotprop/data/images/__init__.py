"""Image files and arrays, as pixels."""

from hotprop.data.images.folders import ImageFiles, find_image_classes, find_images, is_image
from hotprop.data.images.reading import read_image

__all__ = ["ImageFiles", "find_image_classes", "find_images", "is_image", "read_image"]
