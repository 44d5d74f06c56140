"""The images in a batch's rows. Each is read when its row is sent, so they need not all fit in memory."""

import hashlib
from pathlib import Path
from typing import Any

from agentcell._libraries import is_a
from agentcell.agents.inputs.images import ImageError, encode_image, fit_image, image_type
from agentcell.agents.inputs.prompts import MAX_IMAGE_FILE_BYTES
from agentcell.driver import Part

_READABLE = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"}
_UNREADABLE = {".avif", ".heic", ".heif", ".svg"}
"""These count too. Their rows fail, which is better than an answer about the file's name."""
_SIGNATURE_BYTES = 12
_ORIENTATION = 0x0112


def is_image(value: object) -> bool:
    """Whether a value is a Pillow image, an image file's bytes or its `Path`. Text never names a file."""
    if isinstance(value, bytes):
        return image_type(value) is not None
    if not isinstance(value, Path):
        return is_a(value, "PIL.Image.Image")
    if value.suffix:
        return value.suffix.lower() in _READABLE | _UNREADABLE
    try:
        return image_type(_read(value, _SIGNATURE_BYTES)) is not None
    except ImageError:
        return False


class RowImage:
    """An image in a row, with a digest of its content. Making one raises `ImageError` if it is not there."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._name = str(source) if isinstance(source, Path) else "An image"
        self.digest = _digest(self._content())

    def part(self) -> Part:
        """Return it within a provider's limits. Raises `ImageError` if it is damaged or has changed."""
        content = self._content()
        if _digest(content) != self.digest:  # Its answer would be stored as that of the old content.
            raise ImageError(f"{self._name} has changed while the batch ran")
        try:
            return (
                fit_image(content) if isinstance(self._source, bytes | Path) else encode_image(self._source)
            )
        except ValueError as error:
            raise ImageError(f"{self._name} {error} (PNG, JPEG, GIF, WebP, BMP or TIFF)") from None

    def _content(self) -> bytes:
        source = self._source
        if isinstance(source, bytes):
            return source
        if isinstance(source, Path):
            if len(content := _read(source, MAX_IMAGE_FILE_BYTES + 1)) > MAX_IMAGE_FILE_BYTES:
                raise ImageError(f"{source} is over {MAX_IMAGE_FILE_BYTES >> 20} MiB")
            return content
        try:
            pixels: bytes = source.tobytes()
            looks = (
                source.getpalette(None),
                source.info.get("transparency"),
                source.getexif().get(_ORIENTATION),
            )
        except Exception as error:  # Pillow's decoders raise errors of many types.
            raise ImageError("An image is damaged, or its file was closed before it was loaded") from error
        return repr((source.mode, source.size, looks)).encode() + pixels


def _read(path: Path, most: int) -> bytes:
    try:
        if not (file := path.expanduser()).is_file():  # Opening a pipe would wait for ever.
            raise ImageError(f"There is no file {path}")
        with file.open("rb") as stream:
            return stream.read(min(most, file.stat().st_size))
    except (OSError, RuntimeError) as error:
        raise ImageError(f"{path} cannot be read: {error}") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
