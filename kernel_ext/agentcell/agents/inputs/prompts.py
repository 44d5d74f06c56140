"""A prompt as a caller passes it, checked: text, images and attachments."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from agentcell._text import encodable
from agentcell.agents.inputs.images import ImageError, fit_image, image_type
from agentcell.driver import Ask, Part
from agentcell.errors import UsageError

MAX_PROMPT_CHARACTERS = 4_000_000
MAX_IMAGE_FILE_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Attachment:
    """Content that goes to the model with a prompt, but is not part of what the person asked."""

    parts: tuple[Part, ...]
    review: str = ""
    """If set, the person sees it first, under this name, and may hold it back."""


PromptLike = str | Sequence[str | bytes | PathLike[str] | Attachment]
"""Text, or a list of texts and images. An image is a `Path` or the bytes of its file."""


@dataclass(frozen=True)
class Request:
    """A checked prompt."""

    asked: str
    attachments: tuple[Attachment, ...]


def read_prompt(prompt: PromptLike) -> Request:
    items = prompt if isinstance(prompt, list | tuple) else [prompt]
    asked = "\n\n".join(item for item in items if isinstance(item, str))
    others = (item for item in items if not isinstance(item, str))
    attachments = tuple(
        item if isinstance(item, Attachment) else Attachment((_image(item),)) for item in others
    )
    if not asked.strip():
        raise UsageError("The prompt is empty. Write what the agent should do.")
    if len(asked) > MAX_PROMPT_CHARACTERS:
        raise UsageError(f"The prompt is over {MAX_PROMPT_CHARACTERS:,} characters. Put the data in a file.")
    return Request(encodable(asked), attachments)


def review(name: str, parts: Sequence[Part], call_id: str = "") -> Ask:
    """Return the request to let the model see some data."""
    text = "\n".join(part.text for part in parts if not part.data)
    images = tuple(part for part in parts if part.data)
    return Ask("share", f"Share {name} with the model", Part(text), call_id=call_id, images=images)


def _image(item: object) -> Part:
    if not isinstance(item, bytes | PathLike):
        raise UsageError(f"A prompt holds text and images (a Path or bytes), not {type(item).__name__}.")
    label, data = "An image", item
    if not isinstance(data, bytes):
        try:
            with Path(data).expanduser().open("rb") as file:
                label, data = str(item), file.read(MAX_IMAGE_FILE_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read the image {item!s}: {error.strerror}.") from None
    if not image_type(data):
        raise UsageError(f"{label} is not a PNG, JPEG, GIF or WebP image. Convert it, or pass text as a str.")
    if len(data) > MAX_IMAGE_FILE_BYTES:
        raise UsageError(f"{label} is over {MAX_IMAGE_FILE_BYTES >> 20} MiB. Scale it down.")
    try:
        return fit_image(data, lenient=True)  # Its bytes are part of the key of a batch's stored answers.
    except ImageError as error:
        raise UsageError(f"{label} {error}.") from None
