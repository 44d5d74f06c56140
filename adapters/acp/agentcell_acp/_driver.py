"""The driver that starts an agent which agentcell knows nothing about."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path

from agentcell.driver import (
    MODEL,
    Checkpoint,
    Connection,
    Credential,
    Driver,
    Launch,
    ProviderSpec,
    Route,
    Setup,
    Wire,
)
from agentcell.errors import ResumeError, UsageError
from agentcell_acp._session import Session

_CODEC = "acp-files"
_VERSION = 1
_MODEL_REQUESTS = (  # Those of the four common APIs, since the agent may speak any.
    r"POST (/v1\w*)?/(chat/completions|responses|messages|messages/count_tokens)",
    r"POST (/v1\w*)?/models/[^/]+:\w*(Content|Tokens)",
    r"GET (/v1\w*)?/models",
)


@dataclass(frozen=True)
class ACP(Driver):
    """The driver for any agent that speaks the Agent Client Protocol on its standard streams.

    The agent starts in an empty home, with none of your environment: it gets what you name here. What
    it asks about, and whether it obeys the workspace's own settings, is up to that configuration.
    See `Driver` for the other arguments.

    Args:
        command: The program and its arguments: a list, or a string that is split as a shell would.
        env: Environment variables. Their values are not redacted, so give the key as a credential.
        files: Files for the agent's home, by relative path: text, bytes, or the `Path` of a file to copy.
        key_variable: The variable in which the agent expects its credential. By default, the one that
            `credentials` names. With neither, the agent gets no credential.
        url_variable: The variable in which the agent expects `base_url`.
        auth_method: The id of the agent's authentication method, if it has to be told which to use.
        instruction_files: Files of the workspace to give the agent as instructions. Leave out those
            that it reads by itself.
        skills_folder: The folder of its home in which the agent finds skills.
        conversation_files: Globs of the files in its home that hold a conversation. Without them, a
            thread whose process has ended goes on from its transcript.

    Raises:
        UsageError: The command cannot be read, or a variable or file is of the wrong type.
    """

    command: str | Sequence[str | PathLike[str]]
    _: KW_ONLY
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, str | bytes | PathLike[str]] = field(default_factory=dict, repr=False)
    key_variable: str | None = None
    url_variable: str | None = None
    auth_method: str = ""
    instruction_files: Sequence[str] = ("AGENTS.md",)
    skills_folder: str | None = None
    conversation_files: Sequence[str] = ()

    def __post_init__(self) -> None:
        program, *_ = _words(self.command)
        if self.args:
            raise UsageError("ACP takes no args. Put the agent's flags in its command.")
        for name, value in self.env.items():
            if not isinstance(value, str):
                raise UsageError(f"env[{name!r}] must be text, not {type(value).__name__}.")
        for name, content in self.files.items():
            if not isinstance(content, str | bytes | PathLike):
                raise UsageError(
                    f"files[{name!r}] must be text, bytes or a Path, not {type(content).__name__}."
                )
        for pattern in _listed(self.conversation_files):
            if not Path(pattern).parts or Path(pattern).anchor or {"~", ".."} & set(Path(pattern).parts):
                raise UsageError(
                    f"conversation_files takes globs relative to the agent's home, not {pattern!r}."
                )
        spec = ProviderSpec(
            name=f"acp-{Path(program).stem.lower()}",  # With a prefix, so as to borrow no adapter's login.
            title=Path(program).name,
            command=program,
            install="the agent's own installer",
            credentials=(self.key_variable,) if self.key_variable else tuple(self.credentials or ()),
            skills=self.skills_folder,
            policy=tuple(self.files),
            instruction_files=_listed(self.instruction_files),
            codec=_CODEC,
            frozen_instructions=True,  # Not every agent takes a system prompt, so they open the conversation.
        )
        object.__setattr__(self, "spec", spec)  # Each instance is a provider of its own.

    def launch(self, setup: Setup) -> Launch:
        env = dict(self.env)
        files = {name: _content(content) for name, content in self.files.items()}
        if setup.credential:
            env[setup.credential.name] = setup.credential.value
        if setup.model_url:
            if not self.url_variable:
                raise UsageError(
                    f"Name the variable from which {self.spec.title} reads base_url: url_variable=."
                )
            env[self.url_variable] = setup.model_url
        if setup.resume:
            setup.resume.require(_VERSION, "session")
            if not setup.resume.files:
                raise ResumeError(f"the process of {self.spec.title} has ended, and no files of it were kept")
            files = {**setup.resume.files, **files}
        return Launch(args=_words(self.command)[1:], env=env, files=files)

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        return {MODEL: Route(base_url, _MODEL_REQUESTS)} if base_url else {}

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        session = _AnySession(wire, setup, _listed(self.conversation_files))
        load = setup.resume.state["session"] if setup.resume else ""
        await session.open(setup.servers, load=load, auth_method=self.auth_method)
        await session.choose_model(setup.model)
        if setup.instructions and not setup.resume:
            session.preamble = f"Follow these instructions from now on.\n\n{setup.instructions}\n\n"
        return session


class _AnySession(Session):
    def __init__(self, wire: Wire, setup: Setup, patterns: Sequence[str]) -> None:
        super().__init__(wire, setup)
        self._patterns = patterns

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        files = {name: content for pattern in self._patterns for name, content in read(pattern).items()}
        return Checkpoint(_CODEC, _VERSION, files, {"session": self.id})


def _words(command: str | Sequence[str | PathLike[str]]) -> list[str]:
    try:
        if isinstance(command, str):
            typed = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
            words = [os.path.expanduser(word) for word in typed]  # noqa: PTH111 - a Path would tidy URLs.
        else:
            words = [os.fspath(word) for word in command]
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot read the command ({error}). Give it as a list of strings.") from None
    if not words or not words[0]:
        raise UsageError("The command is empty. Name an agent, as in ACP('opencode acp').")
    if setting := re.match(r"(\w+)=", words[0]):
        raise UsageError(f"No shell runs the command. Set {setting[1]} with env=, or with credentials=.")
    return words


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _content(content: str | bytes | PathLike[str]) -> bytes:
    if isinstance(content, str | bytes):
        return content.encode() if isinstance(content, str) else content
    try:
        return Path(content).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {content}: {error.strerror}. Correct it in files=.") from None
