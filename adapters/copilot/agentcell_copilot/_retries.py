"""The limit on how long failed requests to the model are retried.

The CLI retries for up to a minute, and has no setting for that.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from agentcell.driver import Message, ProviderError, Retrying

_PATIENCE_SECONDS = 10


class Retries:
    """One unbroken series of failures.

    Only the pauses are cut short, never a request that is under way.
    """

    def __init__(self) -> None:
        self.failure: ProviderError | None = None
        """The latest one."""
        self._count = 0
        self._since = 0.0
        self._pausing = False

    def failed(self, data: Message) -> None:
        """Take note of a `model.call_failure`. Raises if no retry can pass: the CLI would try."""
        self.failure = _failure(data)
        is_too_large = data.get("statusCode") == 429 and self.failure.reason == "agent_error"
        if self.failure.reason == "unauthorized" or is_too_large:
            raise self.failure
        if not self._count:
            self._since = anyio.current_time()
        self._count += 1
        # Other failures the CLI may repair in its own time, such as by summarising a long conversation.
        self._pausing = self.failure.reason in ("rate_limited", "model_unavailable")

    def retried(self) -> Retrying:
        self._pausing = False
        return Retrying(str(self.failure or "The model gave no usable reply"), self._count or 1)

    @contextmanager
    def patience(self) -> Iterator[None]:
        """Raise the latest failure if the next attempt does not come in time."""
        with anyio.CancelScope(
            deadline=self._since + _PATIENCE_SECONDS if self._pausing else math.inf
        ) as wait:
            yield
        if wait.cancelled_caught and self.failure:
            raise self.failure


def _failure(data: Message) -> ProviderError:
    detail = str(data.get("errorMessage") or "The request failed")
    with suppress(ValueError, LookupError, AttributeError):  # It is often the API's error object.
        error = json.loads(detail)
        detail = f"{error['message']} ({error['code']})" if error.get("code") else str(error["message"])
    match data:
        case {"statusCode": int(status)} if status >= 400:
            return ProviderError.from_status(status, detail)
    return ProviderError(f"The model cannot be reached: {detail}", "model_unavailable")
