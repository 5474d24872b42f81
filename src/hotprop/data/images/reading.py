"""Decoding an image file to upright, opaque, 8-bit pixels."""

import warnings
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hotprop.data.images.pixels import flatten_transparency
from hotprop.errors import DataError
from hotprop.files import PathLike

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 170_000_000  # decoded at an eighth of the size; Pillow itself refuses little more
LONGEST_SIDE = 512  # enough to keep the line of a thin pen

# Pillow knows more, but some of those run outside programs.
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF"]


def read_image(source: PathLike | IO[bytes]) -> NDArray[np.uint8]:
    """A file's pixels as (height, width, 1 or 3), reduced to at most `LONGEST_SIDE` a side."""
    from PIL import Image, UnidentifiedImageError

    try:
        # Pillow warns of damaged metadata, which doesn't matter here, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=_FORMATS) as image:
            limit = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
            return pixels_of(image)
    except Image.DecompressionBombError:
        raise DataError(
            f"{source} is too large: the limit is {MAX_JPEG_PIXELS // 10**6} million pixels for JPEG "
            f"and {MAX_PIXELS // 10**6} million for other formats. Scale it down."
        ) from None
    except UnidentifiedImageError:
        raise DataError(
            f"{source} is damaged, or in a format that can't be read. Save it as PNG or JPEG."
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot read {source}: {error.strerror}.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise DataError(f"{source} is a damaged image ({error}). Save or copy it again.") from None


def pixels_of(image: Image) -> NDArray[np.uint8]:
    """What `read_image` gives, for an image that is already open."""
    from PIL import ExifTags, Image, ImageOps

    image.load()  # some formats keep their EXIF after the pixels
    opaque_mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.mode.startswith(("I", "F")):
        plain = _to_eight_bits(image)
    else:
        mode = opaque_mode + "A" * image.has_transparency_data
        plain = image if image.mode == mode else image.convert(mode)
    shrink = min(1, LONGEST_SIDE / max(plain.size))
    width, height = (max(1, round(side * shrink)) for side in plain.size)
    small = plain.resize((width, height), Image.Resampling.BOX)
    small.info = {}  # only the orientation is carried over, since turning is cheaper after shrinking
    small.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    pixels = np.atleast_3d(np.asarray(ImageOps.exif_transpose(small)))
    return flatten_transparency(pixels, 255).round().astype(np.uint8) if "A" in small.mode else pixels


def _to_eight_bits(image: Image) -> Image:
    """Pillow's own conversion clips deep pixels at 255 where it should scale them."""
    from PIL import Image

    values = np.asarray(image)
    brightest = values.max()
    if not np.isfinite(brightest):
        raise ValueError("it has NaN or infinite pixels")
    whites = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    white = next((white for white in whites if brightest <= white), brightest)
    scaled = np.multiply(values, 255 / white, dtype=np.float32)
    return Image.fromarray(scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8))
