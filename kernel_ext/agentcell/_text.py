"""Small things done to text, wherever it is shown or sent."""

import re

EXCEPTION_LINE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
"""The line that matters in a stack trace. Node puts it far from the end."""


def encodable(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 stream, store or notebook can hold."""
    return text.encode(errors="replace").decode()


def cut_middle(text: str, limit: int) -> str:
    """Keep the start and the end, which is where an error stands."""
    if len(text) <= limit:
        return text
    keep = (limit - 60) // 2
    return f"{text[:keep]}\n[… {len(text) - 2 * keep:,} characters cut …]\n{text[-keep:]}"


def common_start(first: str, second: str) -> str:
    """Return the longest text with which both begin."""
    if second.startswith(first):
        return first
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, len(second))]


def plural(count: int, noun: str) -> str:
    """Count something: `1 row`, `2,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 0.1 else 4}f}"
