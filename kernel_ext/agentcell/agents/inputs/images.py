"""Images in the sizes and formats that model providers take. Pillow is imported with the first one."""

import io
import math
import re
from typing import TYPE_CHECKING, cast

from agentcell.driver import Part

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_TYPES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}
"""Those that models and browsers take, each with the way that its files begin."""

MAX_BYTES = 3_750_000
"""5 MB in base64, which is the most that model APIs take."""
MAX_SIDE = 2000
"""The most that they take in a conversation with many images."""
_MAX_SINGLE_SIDE = 8000
"""The most that they take at all."""
_MAX_DECODED_PIXELS = 500_000_000
"""2 GB of memory. A file of a few kilobytes can claim any size."""


class ImageError(ValueError):
    """The error for bytes that make no image for a model. The message goes after a name for them."""


def image_type(data: bytes) -> str | None:
    """The one of `IMAGE_TYPES` that a file begins like."""
    return next((mime for mime, signature in IMAGE_TYPES.items() if re.match(signature, data)), None)


def is_small_image(data: bytes) -> bool:
    """Whether a file's header says that it needs no scaling. No pixel is decoded."""
    try:
        return len(data) <= MAX_BYTES and max(_open(data, image_type(data)).size) <= MAX_SIDE
    except Exception:  # Pillow's readers raise errors of many types.
        return False


def fit_image(data: bytes, *, lenient: bool = False) -> Part:
    """An image file as a part that providers take: the same bytes if they do, or else a scaled still.

    Args:
        data: A PNG, JPEG, GIF, WebP, BMP or TIFF file.
        lenient: Keep whatever a provider might take: an animation, any size that is allowed in a short
            conversation, and a small file that Pillow cannot read.

    Raises:
        ImageError: It is no such file, is damaged, or would not fit in memory.
    """
    mime = image_type(data)
    try:
        image = _open(data, mime)
        fits = len(data) <= MAX_BYTES and max(image.size) <= (_MAX_SINGLE_SIDE if lenient else MAX_SIDE)
        if mime and fits and (lenient or not getattr(image, "is_animated", False)):
            return Part(mime=mime, data=data)
        image.draft(None, (MAX_SIDE, MAX_SIDE))  # A JPEG can be decoded at an eighth of its size.
        return encode_image(image)
    except ImageError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types.
        if lenient and mime and len(data) <= MAX_BYTES:
            return Part(mime=mime, data=data)
        raise ImageError("is damaged, or not an image") from error


def encode_image(image: "Image") -> Part:
    """A Pillow image, which is left as it is, as a PNG or else a JPEG within the limits."""
    from PIL import ExifTags, Image, ImageOps

    if image.width * image.height > _MAX_DECODED_PIXELS:
        raise ImageError(f"has over {_MAX_DECODED_PIXELS:,} pixels")
    scale = min(1, MAX_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    scaled = _in_eight_bits(image).resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    if orientation := image.getexif().get(ExifTags.Base.Orientation):
        scaled.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(scaled, in_place=True)
    flat = Image.new("RGB", scaled.size, "white")  # Some providers put black behind what is transparent.
    flat.paste(scaled, mask=scaled if scaled.mode == "RGBA" else None)
    if image.format != "JPEG" and len(data := _save(flat, "png", compress_level=3)) <= MAX_BYTES:
        return Part(mime="image/png", data=data)
    while len(data := _save(flat, "jpeg", quality=85)) > MAX_BYTES:
        flat = flat.reduce(2)
    return Part(mime="image/jpeg", data=data)


def _open(data: bytes, mime: str | None) -> "Image":
    """Read a file's header. `Image.open` would refuse the large plots and photos that need scaling most."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    if mime == "image/png":
        return PngImagePlugin.PngImageFile(io.BytesIO(data))
    if mime == "image/jpeg":
        return JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    return Image.open(io.BytesIO(data), formats=("GIF", "WEBP", "BMP", "TIFF"))


def _in_eight_bits(image: "Image") -> "Image":
    if image.mode.startswith(("I", "F")):  # Measurements, which a plain conversion would clip to white.
        numbers = image.convert("F")
        low, high = _finite_range(numbers)
        factor = 255 / (high - low or 1)
        return numbers.point(lambda value: (value - low) * factor).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _finite_range(numbers: "Image") -> tuple[float, float]:
    """The least and the greatest value, where NaN or an infinity marks what is missing."""
    from PIL import Image, ImageMath

    finite = ImageMath.lambda_eval(lambda f: f["equal"](f["x"] - f["x"], 0) * 255, x=numbers).convert("L")
    lows, highs = (
        cast("tuple[float, float]", Image.composite(numbers, filler, finite).getextrema())
        for filler in (Image.new("F", numbers.size, far) for far in (math.inf, -math.inf))
    )
    return lows[0], highs[1]


def _save(image: "Image", form: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()
