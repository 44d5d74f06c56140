"""What a vendor's API tells about an account, for a CLI that cannot ask from inside a boundary."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Fetch = Callable[[str, Mapping[str, str]], Awaitable[dict[str, Any]]]
"""A function that gets the JSON object at a URL, with these headers, through the user's proxy.

It gives an empty one for 204 and 404, and raises `ProviderError` for any other outcome.
"""


@dataclass(frozen=True)
class Account:
    """The result of `Driver.look_up`.

    Args:
        urls: By the name of a route, the base URL that this account has instead. The key is sent there.
        settings: The organisation's settings, for the adapter to apply.
        notices: What the run has to say, such as that a policy cannot be applied.
    """

    urls: Mapping[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    notices: tuple[str, ...] = ()
