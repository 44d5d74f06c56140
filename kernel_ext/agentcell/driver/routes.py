"""Where a provider's credential is meant to go. Inside a boundary, it goes nowhere else."""

from dataclasses import dataclass

MODEL = "model"
"""The name of the route that a `base_url` replaces."""


@dataclass(frozen=True)
class Route:
    """An API that takes the credential, and the requests to it that the provider needs.

    Args:
        url: Its base URL.
        requests: Regular expressions for a method and a whole path below `url`, as in `POST /v1/messages`.
            A shell command can make these requests too, so list no more than a turn needs.
    """

    url: str
    requests: tuple[str, ...]
