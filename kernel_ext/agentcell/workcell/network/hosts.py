"""Network addresses, and the `allow=` rules that open them."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from agentcell.errors import UsageError

LOOPBACK = ("127.0.0.1", "localhost")
_WEB_PORTS = {"http": 80, "https": 443}
_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,15}|\[[0-9a-f:.]{2,45}\]"


class Address(NamedTuple):
    """A port and a host in lower case, with brackets if it is an IPv6 address."""

    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self:
        """Return the address of a URL. Raises `ValueError` unless it is an http or https URL."""
        parts = urlsplit(url)
        name = (parts.hostname or "").rstrip(".").encode("idna").decode()
        host = f"[{name}]" if ":" in name else name
        if parts.scheme not in _WEB_PORTS or not re.fullmatch(_NAME, host):
            raise ValueError("it is no http or https URL")
        return cls(host, parts.port or _WEB_PORTS[parts.scheme])

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def rule(self) -> "Rule":
        """The rule that a person would write to allow it."""
        plain = self.port in _WEB_PORTS.values() and self.host not in LOOPBACK
        return Rule(self.host, None if plain else self.port)


@dataclass(frozen=True)
class Rule:
    """A permit for a host, or with `*.` every host below a domain. Without a port it means 80 and 443."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"((?:\*\.)?(?:{_NAME}))(?::(\d{{1,5}}))?", text.lower())
        if not found or not 0 < int(found[2] or 1) < 2**16:
            raise UsageError(
                f"allow={text} names no host. Write example.org, *.example.org or localhost:5432."
            )
        if found[1] in LOOPBACK and not found[2]:
            raise UsageError(f"allow={text} needs a port, as in {text}:5432.")
        return cls(found[1], int(found[2]) if found[2] else None)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    def allows(self, address: Address) -> bool:
        ports = [self.port] if self.port else _WEB_PORTS.values()
        below = self.host.startswith("*.") and address.host.endswith(self.host[1:])
        return address.port in ports and (below or address.host == self.host)
