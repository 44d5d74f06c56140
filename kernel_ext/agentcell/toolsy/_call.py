"""A request to run a tool, and the context that says who makes it."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ._checks import strings
from ._chunks import Chunk
from ._json import Arguments, dump_arguments


@dataclass(frozen=True, slots=True)
class CallContext:
    """What the host knows about a call. The model can neither see nor set it.

    Attributes:
        subject: Who the call is made for, such as a user.
        scope: Where it applies, such as a tenant or a project.
        grants: The labels that the subject holds, to meet a manifest's `requirements`.
    """

    subject: Any = None
    scope: Any = None
    grants: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        object.__setattr__(self, "grants", frozenset(strings(self.grants)))


ANONYMOUS = CallContext()


@dataclass(frozen=True, slots=True, init=False)
class Call:
    """One request to run a tool. It cannot be changed.

    Attributes:
        name: The tool.
        arguments: JSON text. A mapping is turned into it.
        id: The caller's id for the call, or a random one.
        attachments: Data that travels beside the arguments, each with its MIME type.
        context: Who is calling.
    """

    name: str
    arguments: str
    id: str
    attachments: tuple[Chunk, ...]
    context: CallContext

    def __init__(
        self,
        name: str,
        arguments: Arguments = "{}",
        *,
        id: str | None = None,
        attachments: Iterable[Chunk] = (),
        context: CallContext = ANONYMOUS,
    ) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", dump_arguments(arguments))
        object.__setattr__(self, "id", id or new_id())
        object.__setattr__(self, "attachments", tuple(attachments))
        object.__setattr__(self, "context", context)


def new_id() -> str:
    return secrets.token_hex(16)
