"""The middleware that answers repeated calls from memory."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator
from copy import deepcopy
from typing import Any, TypeAlias

from ._checks import at_least
from ._chunks import Chunk
from ._env import RunEnv, running
from ._pipeline import Proceed
from ._signals import Signal

_Key: TypeAlias = tuple[object, ...]


class Idempotency:
    """Middleware that answers a repeated call to an idempotent tool from memory. Policies are still asked.

    Calls are the same when their tool, arguments (in any key order), attachments, subject and scope are.
    A tool that takes a `RunEnv` can see its session, so its answers are reused only there. Only a success
    is kept, without its progress.

    Args:
        max_entries: How many answers to keep. The least recently used goes first.
    """

    def __init__(self, max_entries: int = 1024) -> None:
        self._max_entries = at_least(1, max_entries, "max_entries")
        self._answers: OrderedDict[_Key, list[Chunk]] = OrderedDict()
        self._lock = threading.Lock()

    async def __call__(self, env: RunEnv, proceed: Proceed) -> AsyncIterator[Chunk]:
        key = _key(env) if env.manifest.idempotent else None
        if key is not None and (answer := self._recall(key)) is not None:
            for chunk in answer:
                yield chunk
            return
        answer = []
        async for chunk in proceed():
            if key is not None and not chunk.progress:
                answer.append(chunk)
            yield chunk
        if key is not None and not any(chunk.error or isinstance(chunk.control, Signal) for chunk in answer):
            self._remember(key, answer)

    def _recall(self, key: _Key) -> list[Chunk] | None:
        with self._lock:
            if key in self._answers:
                self._answers.move_to_end(key)
            return self._answers.get(key)

    def _remember(self, key: _Key, answer: list[Chunk]) -> None:
        with self._lock:
            self._answers[key] = answer
            if len(self._answers) > self._max_entries:
                self._answers.popitem(last=False)


def _key(env: RunEnv) -> _Key | None:
    """Give what makes two calls the same, or None where the caller cannot be told from another."""
    session, tool, call, _ = running(env)
    try:
        caller = _frozen(call.context.subject), _frozen(call.context.scope), call.context.grants
    except Exception:
        return None
    arguments = hashlib.sha256(json.dumps(json.loads(call.arguments), sort_keys=True).encode()).digest()
    attachments = tuple((item.mime, hashlib.sha256(item.data).digest()) for item in call.attachments)
    return tool, session if tool._handler.takes_env else None, caller, arguments, attachments


def _frozen(value: Any) -> object:
    try:
        hash(value)
    except TypeError:
        return _Copy(value)
    return type(value), value


class _Copy:
    """A key for a mutable value, such as a model or a dict, by what it holds now."""

    def __init__(self, value: object) -> None:
        self._value = deepcopy(value)
        if self._value != value:
            raise ValueError("A copy of this value does not equal it.")

    def __hash__(self) -> int:
        return hash(type(self._value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Copy) and self._value == other._value
