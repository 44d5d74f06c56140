"""One MCP server's settings, under the names that any of the clients gives them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from agentcell.errors import UsageError

SHAPE = "Give each server a URL, {'url': ..., 'headers': ...} or {'command': ..., 'args': [...], 'env': ...}."
_WITHOUT_EFFECT = frozenset(
    {
        *("description", "name", "icon", "gallery", "version", "dev", "disabled", "enabled", "required"),
        *("timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "alwaysLoad"),
        *("trust", "autoApprove", "alwaysAllow", "default_tools_approval_mode"),  # Every call is asked about.
    }
)
_CHOICE_OF_TOOLS = frozenset(
    {"tools", "includeTools", "excludeTools", "disabledTools", "enabled_tools", "disabled_tools"}
)


def _as_text(value: object) -> object:
    """Clients take a port or a flag without its quotes."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character")
    return str(value).lower() if isinstance(value, bool | int | float) else value


_Text = Annotated[str, BeforeValidator(_as_text)]
_Transport = Literal[
    "", "stdio", "local", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"
]


class Entry(BaseModel, extra="allow", defer_build=True):
    """A server as it was written, with no variable filled in."""

    type: _Transport = Field("", validation_alias=AliasChoices("type", "transport", "transportType"))
    url: str = Field("", validation_alias=AliasChoices("httpUrl", "url", "serverUrl"))
    headers: dict[str, _Text] = Field({}, validation_alias=AliasChoices("headers", "http_headers"))
    command: _Text = ""
    args: tuple[_Text, ...] = ()
    env: dict[str, _Text] = {}
    cwd: _Text = ""
    env_file: str = Field("", validation_alias="envFile")
    # Codex names variables instead of spelling them in a value.
    env_vars: tuple[str, ...] = ()
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""

    @property
    def unknown(self) -> list[str]:
        """The settings that agentcell does not know."""
        return [key for key in self.model_extra or () if key not in _WITHOUT_EFFECT | _CHOICE_OF_TOOLS]

    def limits(self) -> Iterator[str]:
        """Yield the settings that hold back some of its tools."""
        for key, value in (self.model_extra or {}).items():
            allows_all = value == ["*"] or (value == [] and key.startswith(("exclude", "disabled")))
            if key in _CHOICE_OF_TOOLS and isinstance(value, list) and not allows_all:
                yield key


def is_disabled(written: object) -> bool:
    return isinstance(written, Mapping) and (bool(written.get("disabled")) or written.get("enabled") is False)


def read_entry(name: str, written: Any) -> Entry:
    """Check one server's settings. A text stands for its URL."""
    if isinstance(written, str):
        written = {"url": written}
    elif isinstance(written, Mapping):
        written = {key: value for key, value in written.items() if value is not None}
        written = {"type": "http"} | written if "httpUrl" in written else written
    try:
        entry = Entry.model_validate(written)
    except ValidationError as error:
        problem = error.errors()[0]  # Not the whole error: it would quote the headers.
        where = ".".join(map(str, (name, *problem["loc"])))
        cause = problem["msg"] if problem["loc"] else "This is not a server"
        raise UsageError(f"MCP server {where}: {cause}. {SHAPE}") from None
    if bool(entry.command) == bool(entry.url):
        raise UsageError(f"MCP server {name!r} needs either an http(s) URL or a command. {SHAPE}")
    for key in entry.limits():  # If it were ignored, the agent would get more than was meant.
        raise UsageError(
            f"MCP server {name!r} has the setting {key!r}, which is not supported. "
            "Take it out: each call to a server's tool is asked about."
        )
    return entry
