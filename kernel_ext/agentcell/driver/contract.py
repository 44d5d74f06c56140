"""The adapter's contract: what it provides, and what the core gives it.

An adapter never starts or confines a process.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

from agentcell.driver.account import Account, Fetch
from agentcell.driver.events import Answer, Ask, Event, Part
from agentcell.driver.wire import Framing, Wire
from agentcell.errors import ResumeError, UsageError

MODEL = "model"
"""The name of the route that a `base_url` replaces."""
HOST_SERVER = "agentcell"
"""The name of the MCP server that carries the host's tools."""
HOST_TOOL_MS = 2**31 - 1
"""The time limit to give that server's calls: 24 days, which is the longest timer of JavaScript."""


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


@dataclass(frozen=True, kw_only=True)
class ProviderSpec:
    """The facts about one provider that the core acts on."""

    name: str
    title: str
    command: str
    install: str
    """The command line that installs the CLI."""
    tested: str = ""
    """The version of the CLI that the adapter's tests run."""
    bundled: str | None = None
    """Where a vendor's wheel keeps the binary, as `package/path`. The command on PATH wins."""
    credentials: tuple[str, ...]
    """The keys that can sign in, best first. Empty if the agent needs none."""
    base_url_key: str | None = None
    """The key that goes with a `base_url`, if the first one is for the vendor alone."""
    browser_key: str | None = None
    """The key that `Driver.sign_in` gives."""
    cautions: Mapping[str, str] = field(default_factory=dict)
    """By key, how using it here may put the account at risk, with a link to the vendor's terms."""
    secret_prefixes: Mapping[str, str] = field(default_factory=dict)
    """How the values of a key begin, so that `agentcell login` can tell the key."""
    flags: Mapping[str, int] = field(default_factory=dict)
    """The flags that users may pass, each with its number of values (0 or 1). All others are refused."""
    unsafe_flags: frozenset[str] = frozenset()
    """Refused flags that would skip approval, load code or widen reach. Listed for a better error."""
    baseline: Path | None = None
    """A folder that every new home starts as a copy of."""
    skills: str | None = None
    """The folder of the home in which the provider finds skills."""
    policy: tuple[str, ...] = ()
    """What in the home tells the CLI what it may do, besides the baseline and the skills. Inside a boundary
    all of these are read-only. A name that ends in `/` is a folder, and is made if it is missing."""
    managed: tuple[str, ...] = ()
    """Where an administrator's settings for the CLI are. They apply under bubblewrap too."""
    unpack: tuple[str, ...] = ()
    """Arguments with which the CLI fills `Setup.cache` and exits. In a boundary it cannot do so later."""
    instruction_files: tuple[str, ...] = ("AGENTS.md",)
    """Files of the workspace that the core imports as text, since the provider may not read its settings."""
    codec: str
    """Names the checkpoint format. A thread resumes only under the codec that wrote it."""
    frozen_instructions: bool = False
    """Whether a resumed conversation ignores new instructions."""
    native_output: Literal["process", "turn"] | None = None
    """Whether the provider takes an output schema, and if it is fixed at launch or given with each turn."""
    framing: Framing = "lines"
    efforts: tuple[str, ...] = ()
    """The values that `Setup.effort` may have, lowest first. All others are refused."""

    def keys_for(self, base_url: str | None) -> tuple[str, ...]:
        """Return the credential keys, best first for that address."""
        best = self.base_url_key if base_url else None
        return tuple(sorted(self.credentials, key=lambda key: key != best))


@dataclass(frozen=True)
class Checkpoint:
    """A provider's conversation after a turn.

    Only the adapter that made it can read it.
    """

    codec: str
    version: int
    files: Mapping[str, bytes] = field(repr=False)
    state: Mapping[str, Any]

    def require(self, version: int, *ids: str) -> None:
        """Raise `ResumeError` unless this has that version, and text under each of these keys of `state`.

        Those texts and the names of the files become paths, so none may climb out of its folder.
        """
        if self.version != version:
            raise ResumeError("its checkpoint is from a newer agentcell")
        for name in (*self.files, *map(self.state.get, ids)):
            if not (name and isinstance(name, str)) or ".." in PureWindowsPath(name).parts:
                raise ResumeError("its checkpoint is damaged")


def whole_lines(content: bytes) -> bytes:
    """Return a log without the line that its provider is still writing."""
    return content[: content.rfind(b"\n") + 1]


@dataclass(frozen=True)
class Credential:
    """The one secret that a provider gets."""

    name: str
    value: str = field(repr=False)
    renewal: str = field(default="", repr=False)
    """What buys the next `value`, if that is short-lived. It stays in the saved login: no `Setup` has it."""


@dataclass(frozen=True)
class MCPServer:
    """An MCP server for the provider: a `url` to connect to, or a `command` to start."""

    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    """Where the command starts, if not in the workspace. The core sees to that, so no `Setup` has it."""
    sse: bool = False
    """Whether the `url` speaks MCP's older transport, and not streamable HTTP."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The values that were filled into its settings, which the core masks."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything that is fixed for the life of one provider process."""

    home: Path
    workspace: Path
    cache: Path
    """A folder of this provider's that outlasts the home, for what the CLI unpacks. It may not exist yet."""
    credential: Credential | None
    """On a detour this is a placeholder, which only works there."""
    base_url: str | None
    """As the user gave it. The provider is told `model_url`."""
    detours: Mapping[str, str] = field(default_factory=dict)
    """For each of `Driver.routes` by name, the URL that the provider must use instead, if there is one."""
    model: str | None
    instructions: str
    servers: Mapping[str, MCPServer]
    """The core approves calls to `HOST_SERVER` itself, and they may take hours: never ask, never time out."""
    output_schema: Mapping[str, Any] | None
    resume: Checkpoint | None
    bare: bool = False
    """The model is only to answer: offer it none of the provider's own tools, as far as the CLI allows."""
    effort: str | None = None
    """How hard the model is to reason. Report a `Notice` if the CLI will not pass it on to this model."""
    account: Account = field(default_factory=Account)
    """What `Driver.look_up` found. It is empty outside a boundary."""

    @property
    def system_prompt(self) -> str | None:
        """What replaces the CLI's own system prompt, if it allows that. `instructions` still follow it."""
        return "Do what the message asks, and reply with the answer alone." if self.bare else None

    @property
    def model_url(self) -> str | None:
        """Where the provider must send its model requests, if not to the vendor."""
        return self.detours.get(MODEL, self.base_url)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The way to start the provider.

    No secret may stand in `args`, which every user of the machine can read.
    """

    args: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Written into the home first, by relative POSIX path."""
    cwd: Path | None = None
    """Where the process starts, if not in the workspace."""


@dataclass(frozen=True)
class Prompt:
    """One message to the agent.

    It must reach the model as typed, and trigger nothing in the provider.
    """

    text: str
    images: tuple[Part, ...] = ()
    output_schema: Mapping[str, Any] | None = None


class Host(Protocol):
    """The core, as a driver sees it during a turn."""

    def emit(self, event: Event) -> None:
        """Report what happened. Report host tools too, with their bare name and the category `host`."""

    async def ask(self, ask: Ask) -> Answer:
        """Wait for a decision, for as long as it takes. Cancel the wait if the provider withdraws it."""


class Connection(Protocol):
    """One conversation with one running provider process."""

    async def turn(self, prompt: Prompt, host: Host) -> str | None:
        """Run a turn to its end. The core cancels a turn by ending the process.

        Returns:
            The structured output as JSON text, if the provider delivers it apart from its answer.

        Raises:
            ProviderError: The turn failed.
            ResumeError: The provider would not take the checkpoint.
        """

    async def interrupt(self) -> None:
        """Ask the provider to end the current turn now. `turn` then returns normally."""

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        """Capture the conversation. `read` gives the files of the home that match a glob, by path."""


@runtime_checkable
class Reusable(Protocol):
    """A `Connection` that can also begin a new conversation.

    With one, a batch need not start a process for every row.
    """

    async def reset(self) -> None:
        """Begin a conversation that knows nothing of the last.

        It is called between turns. Raise if that fails.
        """


@runtime_checkable
class Steerable(Protocol):
    """A `Connection` that can bring a message into a running turn.

    Any other is interrupted once its running steps have ended, and gets the message as its next prompt.
    """

    async def steer(self, text: str) -> None:
        """Give the agent a message at its next step. Like a prompt, it must reach the model as typed.

        Emit a `UserMessage` with the same text when the model gets it. The core sends any message that has
        none as the next prompt, so the provider must have dropped those by the time that `turn` returns.

        It is called once `turn` has begun, for one message at a time, and cancelled when `turn` returns.
        """


@dataclass(frozen=True, kw_only=True)
class Driver(ABC):
    """A provider, and how to reach it.

    Subclass it, and register it in the `agentcell.drivers` entry points.

    Args:
        model: The model, if not the provider's default.
        base_url: A gateway or local server to use instead of the vendor's API.
        credentials: One of the provider's keys and its value. Without it, `agentcell login` is
            tried, then the environment.
        args: More flags for the CLI. Only those that the adapter lists are allowed.
        executable: The CLI, if not the one on PATH.
    """

    spec: ClassVar[ProviderSpec]

    model: str | None = None
    base_url: str | None = None
    credentials: Mapping[str, str] | None = field(default=None, repr=False)
    args: Sequence[str] = ()
    executable: str | PathLike[str] | None = None

    @abstractmethod
    def launch(self, setup: Setup) -> Launch:
        """Describe the process. Raise `ResumeError` for a checkpoint that this adapter cannot use."""

    @abstractmethod
    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        """Greet the started process, and open or resume its conversation."""

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        """Return the APIs that take the credential, by name; that of the model is called `MODEL`.

        With these, a boundary keeps the credential outside. Without, it has to go in, and the run says so.
        """
        return {}

    async def look_up(self, credential: Credential, base_url: str | None, fetch: Fetch) -> Account:
        """Ask the vendor what the CLI would, but cannot from inside a boundary. It runs before each start."""
        return Account()

    def placeholder(self, credential: Credential) -> str:
        """Return a new, worthless value that the CLI takes for this credential. It must be hard to guess."""
        prefix = next(filter(credential.value.startswith, self.spec.secret_prefixes), "")
        return f"{prefix}placeholder_{secrets.token_hex(16)}"

    def sign_in(self, say: Callable[[str], None]) -> Credential:
        """Sign in through a browser, and block until that is done. `say` tells the person what to do.

        Raises:
            UsageError: The provider has no such sign-in.
            CredentialError: The sign-in was refused, or not finished in time.
        """
        keys = " or ".join(self.spec.credentials)
        advice = f"Sign in with {keys}." if keys else "It needs no credential."
        raise UsageError(f"{self.spec.title} has no browser sign-in. {advice}")

    def renew(self, credential: Credential) -> Credential:
        """Return a saved credential that has a `renewal` as it is, or its successor if it ends soon.

        The core calls this before every run, in one process at a time, and saves a successor.

        Raises:
            CredentialError: The credential is of no more use, and cannot be renewed.
        """
        return credential
