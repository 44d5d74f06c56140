"""The encoding of stored turns, answers and checkpoint files as bytes.

Providers append to their files, so a turn stores only what it added.
"""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic_core import to_json

from agentcell.driver.events import Recorded
from agentcell.threads.store import Turn


@dataclass(frozen=True, kw_only=True)
class _StoredTurn(Turn):
    __pydantic_config__ = ConfigDict(val_json_bytes="base64")

    events: tuple[Annotated[Recorded, Field(discriminator="kind")], ...]


_STORED_TURN = TypeAdapter(_StoredTurn)


def encode_turn(turn: Turn) -> bytes:
    return zlib.compress(to_json(turn, bytes_mode="base64", inf_nan_mode="null", fallback=repr))


def decode_turn(body: bytes) -> Turn:
    """Read a stored turn. Raises `ValueError` or `zlib.error` if the bytes are damaged."""
    return Turn(**vars(_STORED_TURN.validate_json(zlib.decompress(body))))


def encode_answer(text: str) -> bytes:
    return zlib.compress(text.encode(errors="surrogatepass"))


def decode_answer(body: bytes) -> str | None:
    """Read a stored answer. Returns `None` if the bytes are damaged, since it can be asked for again."""
    try:
        return zlib.decompress(body).decode(errors="surrogatepass")
    except (ValueError, zlib.error):
        return None


def encode_piece(content: bytes, parent_size: int, parent_sha256: bytes) -> dict[str, Any]:
    """Return the columns for a file, given the size and hash that it had one turn earlier."""
    digest = hashlib.sha256(memoryview(content)[:parent_size])
    kept = parent_size if digest.digest() == parent_sha256 else 0
    digest.update(memoryview(content)[parent_size:])
    return {
        "kept": kept,
        "size": len(content),
        "sha256": digest.digest(),
        "data": zlib.compress(content[kept:]),
    }


def decode_pieces(newest_first: Iterable[tuple[int, bytes]], sha256: bytes) -> bytes:
    """Join a file's `(kept, data)` pieces. Raises `ValueError` or `zlib.error` if one is bad or missing."""
    parts = []
    for kept, data in newest_first:
        parts.append(zlib.decompress(data))
        if not kept:
            break
    content = b"".join(reversed(parts))
    if hashlib.sha256(content).digest() != sha256:
        raise ValueError("its checksum does not match")
    return content
