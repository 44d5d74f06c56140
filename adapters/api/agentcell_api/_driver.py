"""The driver that calls a model's API from this process."""

import importlib
import importlib.util
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version

import anyio.to_thread

from agentcell.driver import Connection, InProcessDriver, InProcessSetup, ProviderSpec
from agentcell.errors import CredentialError, NotInstalledError, UsageError
from agentcell_api._vendors import ANY_LOCAL_MODEL, DEFAULT_MODEL, NO_MODEL, VENDORS, split_model

_SMALLEST_WINDOW = 1000
_CLAUDE_PLAN = "CLAUDE_CODE_OAUTH_TOKEN"
"""No key of this provider's, but one that begins like Anthropic's."""
_CLAUDE_PLAN_TERMS = (
    "This is the token of a Claude subscription, which is not for Anthropic's API, and may put your account "
    "at risk there. Use an API key. See https://code.claude.com/docs/en/legal-and-compliance"
)


@dataclass(frozen=True, kw_only=True)
class API(InProcessDriver):
    """The driver for a model's API, with no CLI. The agent has the host's tools, and no shell.

    Args:
        model: `VENDOR:NAME`, where the vendor is `openai`, `anthropic`, `google`, `ollama`, `bedrock`,
            `vertex` or `azure`. The last three may sign in with that cloud's own identity. By default it
            is the variable `AGENTCELL_API_MODEL`.
        base_url: A gateway or local server that speaks the vendor's API. It needs no key.
        credentials: One of that vendor's keys and its value. Without it, `agentcell login` is tried, then
            the environment.
        context_window: The tokens that the model can read at once, if that is not known from its name.
    """

    spec = ProviderSpec(
        name="api",
        title="The api provider",
        command="",
        install='pip install "agentcell[api]"',
        credentials=tuple(dict.fromkeys(key for vendor in VENDORS.values() for key in vendor.keys)),
        cautions={_CLAUDE_PLAN: _CLAUDE_PLAN_TERMS},
        secret_prefixes={
            "sk-ant-oat": _CLAUDE_PLAN,
            "sk-ant-": "ANTHROPIC_API_KEY",
            "AIza": "GEMINI_API_KEY",
            "ABSK": "AWS_BEARER_TOKEN_BEDROCK",
            "bedrock-api-key-": "AWS_BEARER_TOKEN_BEDROCK",
        },
        codec="api-messages",
        native_output="turn",
        efforts=("minimal", "low", "medium", "high", "xhigh", "max"),
    )

    model: str | None = field(default_factory=lambda: os.environ.get(DEFAULT_MODEL, "").strip() or None)
    context_window: int | None = None

    def __post_init__(self) -> None:
        if self.base_url is not None and not str(self.base_url).startswith(("http://", "https://")):
            raise UsageError("base_url takes a URL that starts with https:// or http://.")
        window = self.context_window
        if window is not None and not (type(window) is int and window >= _SMALLEST_WINDOW):
            raise UsageError(f"context_window={window!r} is no size. Give {_SMALLEST_WINDOW} tokens or more.")

    def installed(self) -> str:
        return _installed()

    def keys_for(self, model: str | None) -> tuple[str, ...]:
        if not (model or self.base_url):
            return self.spec.credentials
        return VENDORS[split_model(model or ANY_LOCAL_MODEL)[0]].keys

    def identity_for(self, model: str | None) -> str | None:
        if not (model or self.base_url):
            raise CredentialError(NO_MODEL)  # Which key it needs, if any, is not known yet.
        identity = VENDORS[split_model(model or ANY_LOCAL_MODEL)[0]].identity
        return identity or ("none needed" if self.base_url else None)

    @asynccontextmanager
    async def open(self, setup: InProcessSetup) -> AsyncIterator[Connection]:
        is_for_openai = not setup.credential or setup.credential.name in self.keys_for(ANY_LOCAL_MODEL)
        if not setup.model and setup.base_url and is_for_openai:
            setup = replace(setup, model=ANY_LOCAL_MODEL)
        split_model(setup.model)  # Refuses a missing model before the slow imports.
        await anyio.to_thread.run_sync(_load_library, abandon_on_cancel=True)
        from agentcell_api._clients import borrow_model
        from agentcell_api._connection import APIConnection

        async with borrow_model(setup) as model:
            yield APIConnection(model, setup, self.context_window or model.context_window or 0)


@cache
def _installed() -> str:
    """Find the library without importing it, which takes a second. A failure is not cached."""
    if not importlib.util.find_spec("pydantic_ai"):
        raise NotInstalledError(f"The api provider is not installed. Run `{API.spec.install}`.")
    return f"pydantic-ai-slim {version('pydantic-ai-slim')}"


def _load_library() -> None:
    try:
        importlib.import_module("agentcell_api._clients")
        importlib.import_module("agentcell_api._connection")
    except ImportError as error:
        problem = f"{_installed()} in {sys.prefix} does not load ({error})"
        raise NotInstalledError(f"{problem}. Run `{API.spec.install}`, and restart Python.") from error
