"""Text that is cut to a size in bytes."""

from ._checks import at_least

_MARK = b"\n[truncated]"


def truncate(text: str, limit: int) -> str:
    """Cut text to at most `limit` bytes of UTF-8, never inside a character.

    Text that was cut ends with a line that reads `[truncated]`, or with dots where that would not fit.
    The mark counts towards the limit. A lone surrogate, which UTF-8 cannot hold, becomes `?`.

    Raises:
        UsageError: The limit is negative.
    """
    at_least(0, limit, "limit")
    data = text[: limit + 1].encode(errors="replace")  # No character is shorter than a byte.
    if len(data) <= limit:
        return data.decode()
    mark = _MARK if limit >= len(_MARK) else b"..."[:limit]
    return data[: limit - len(mark)].decode(errors="ignore") + mark.decode()
