"""Redaction, which keeps secrets out of whatever is shown or stored."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from agentcell._text import common_start
from agentcell.driver import Checkpoint, Credential, MCPServer

T = TypeVar("T")

MASK = "[redacted]"
SHORTEST_SECRET = 16
"""No vendor's key is shorter. Masking a stand-in such as "test" would mangle ordinary text."""
HARMLESS_START = 3
"""So many characters of a secret may stream out. Else any word that ends like a key begins would lag."""

_SECRET_NAME = re.compile("auth|key|token|secret|password", re.IGNORECASE)


def bare_url(url: str) -> str:
    """Return a URL without its user part and its query, where it may carry a token."""
    return re.sub(r"(?<=://)[^/]*@", "", url.partition("?")[0])


def secrets_of(credential: Credential | None, servers: Iterable[MCPServer]) -> Iterator[str]:
    """Yield the credential, and of each MCP server what was filled in or has a secret's name."""
    if credential:
        yield credential.value
    for server in servers:
        yield from server.secrets
        for name, value in (*server.headers.items(), *server.env.items()):
            if _SECRET_NAME.search(name):
                yield value.rpartition(" ")[2]  # Without a scheme such as Bearer.


def masked(text: str, server: MCPServer) -> str:
    """Return a text about an MCP server without its secrets. Here even short ones can be masked."""
    for secret in sorted(secrets_of(None, [server]), key=len, reverse=True):
        text = text.replace(secret, MASK) if len(secret) > HARMLESS_START else text
    return text


class Redactor:
    """A mask for a set of secrets in text, bytes and events."""

    def __init__(self, secrets: Iterable[str]) -> None:
        worth_masking = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        in_json = {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in worth_masking}
        self._secrets = sorted(worth_masking | in_json, key=len, reverse=True)  # One may contain another.

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def data(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(), MASK.encode())
        return data

    def checkpoint(self, captured: Checkpoint) -> Checkpoint:
        return replace(captured, files={name: self.data(data) for name, data in captured.files.items()})

    def within(self, value: T) -> T:
        """Return a copy of an event, or of other plain data, with every text in it masked."""
        masked: Any = value
        if isinstance(value, str):
            masked = self.text(value)
        elif isinstance(value, Mapping):
            masked = {key: self.within(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            masked = (list if isinstance(value, list) else tuple)(map(self.within, value))
        elif is_dataclass(value) and not isinstance(value, type):
            masked = replace(value, **{f.name: self.within(getattr(value, f.name)) for f in fields(value)})
        same_type: T = masked
        return same_type

    def unfinished(self, text: str) -> int:
        """Return the length of the longest ending of a text that is the start of a secret."""
        longest = 0
        for secret in self._secrets:
            start = max(len(text) - len(secret), -1)
            while (start := text.find(secret[0], start + 1)) >= 0:
                if secret.startswith(text[start:]):
                    longest = max(longest, len(text) - start)
                    break
        return longest


class Sieve:
    """A mask for text that comes in pieces. It holds back an ending that may start a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._ending = ""
        self._shown = 0  # How much of that ending went out before it looked like a secret.

    def feed(self, piece: str) -> str:
        """Take the next piece, and return what can be shown now."""
        text = self._redactor.text(self._ending + piece)
        shown = len(common_start(self._ending[: self._shown], text))
        doubtful = self._redactor.unfinished(text)
        start = len(text) - doubtful
        end = len(text) if doubtful <= HARMLESS_START else max(start, shown)
        self._ending, self._shown = text[start:], end - start
        return text[shown:end]

    def flush(self) -> str:
        """Return what was held back, once the text has ended."""
        held, self._ending, self._shown = self._ending[self._shown :], "", 0
        return held
