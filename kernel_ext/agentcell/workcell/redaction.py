"""Keeps secrets out of whatever is shown or stored."""

import re
from collections.abc import Iterable

MASK = "[redacted]"
SHORTEST_SECRET = 16
"""No vendor's key is shorter. Masking a stand-in such as "test" would mangle ordinary text."""


def bare_url(url: str) -> str:
    """A URL without its user part and its query, where it may carry a token."""
    return re.sub(r"(?<=://)[^/]*@", "", url.partition("?")[0])


class Redactor:
    """Masks a set of secrets."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def data(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(), MASK.encode())
        return data

    def split(self, text: str) -> tuple[str, str]:
        """Cut streamed text into what is safe to show now, and an ending that may start a secret."""
        text = self.text(text)
        cut = len(text)
        for secret in self._secrets:
            start = max(len(text) - len(secret), -1)
            while (start := text.find(secret[0], start + 1)) >= 0:
                if secret.startswith(text[start:]) and not text[start - 1 : start].isalnum():
                    cut = min(cut, start)
                    break
        return text[:cut], text[cut:]
