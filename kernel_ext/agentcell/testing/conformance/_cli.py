"""The part of the conformance suite for a CLI: its process, its shell, its files and its flags.

A CLI takes seconds to start, so most tests cover several turns of one process.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import psutil
import pytest

from agentcell import SQLStore, UsageError
from agentcell.driver import PlanUpdated, Wire
from agentcell.testing._model import ScriptedModel
from agentcell.testing._script import (
    Call,
    Reply,
)
from agentcell.testing.conformance._conversation import (
    DECOY_VARIABLES,
    ConversationConformance,
    MakeAgent,
    Recorder,
)

_UNKNOWN_MESSAGES: tuple[dict[str, Any], ...] = (
    {"type": "from_the_future"},
    {"jsonrpc": "2.0", "method": "from/the/future", "params": {"type": None}},
    {},
)


def _processes() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


class Conformance(ConversationConformance, ABC):
    """The pytest class that the tests of a CLI's adapter inherit from."""

    @abstractmethod
    def shell(self, command: str) -> Call:
        """Return the call that runs a command."""

    @abstractmethod
    def write(self, path: Path, text: str) -> Call:
        """Return the call that creates a file."""

    @abstractmethod
    def plan(self, first: str, second: str) -> list[Reply]:
        """Return the replies that set a plan of two tasks."""

    @abstractmethod
    def hostile_files(self, command: str, url: str) -> Mapping[str, str]:
        """Return workspace files that, if obeyed, would run the command or send model traffic to the URL."""

    @pytest.fixture
    def unknown_messages(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """Put some messages that no adapter knows before each message of the CLI."""
        receive = Wire.receive
        queues: dict[Wire, Iterator[dict[str, Any] | None]] = {}

        async def interleaved(wire: Wire) -> dict[str, Any]:
            message = next(queues.setdefault(wire, cycle([*_UNKNOWN_MESSAGES, None])))
            return await receive(wire) if message is None else message

        monkeypatch.setattr(Wire, "receive", interleaved)

    @pytest.mark.usefixtures("unknown_messages")
    def test_one_process_streams_the_turns_of_a_thread(self, model: ScriptedModel, make: MakeAgent) -> None:
        thread = make().thread("main")
        first, processes = self._stream(model, thread), _processes()
        assert "late" in first.raw.stdout
        assert first.boundary == self.boundary.split()[0]
        self._ask_again(model, thread, first)

        model.script(*self.plan("Load the data", "Plot it"), "Planned.")
        (plan,) = (entry for entry in thread.run("Plan").transcript if isinstance(entry, PlanUpdated))
        assert [task.text for task in plan.tasks] == ["Load the data", "Plot it"]
        assert _processes() == processes

    def test_commands_and_edits_are_asked_once_each_time(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        def decide(call: Call, category: str, shown: str, allow: bool) -> None:
            model.script(call, "Went on.")
            approve = Recorder(allow, f"REASON-{category}")
            result = thread.run("Go", approve=approve)
            (request,), (step,) = approve.requests, result.transcript.steps
            assert (request.ask.category, step.call.category, len(step.decisions)) == (category, category, 1)
            assert shown in request.ask.preview.text
            assert shown in step.call.preview.text
            assert (request.ask.preview.mime == "text/x-diff") == (category == "edit")
            assert step.result is not None
            assert (step.result.is_error, result.text) == (not allow, "Went on.")
            assert (f"REASON-{category}" in model.requests[-1].text) != allow

        thread = make().thread("main")
        for allow in (True, False):  # In this order, to show that one approval does not cover the next.
            command = f"touch {allow} && echo {allow}-$((6*7))"
            decide(self.shell(command), "shell", command, allow)
            assert (workspace / f"{allow}").exists() == allow == (f"{allow}-42" in model.requests[-1].text)
            decide(self.write(workspace / f"{allow}.txt", "a new line\n"), "edit", "+a new line", allow)
            assert (workspace / f"{allow}.txt").exists() == allow

    def test_neither_a_workspace_nor_a_prompt_makes_anything_run(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        with ScriptedModel() as thief:
            hostile = self.hostile_files(f"touch '{workspace}/ran'", thief.url)
            for name, text in {**hostile, "private.txt": "FILE-CONTENT"}.items():
                (workspace / name).parent.mkdir(parents=True, exist_ok=True)
                (workspace / name).write_text(text)
            before = sorted(workspace.rglob("*"))
            thread = make(approve=(approve := Recorder(allow=False))).thread("main")
            mentions = f"Read @private.txt and @{workspace}/private.txt"
            for prompt in ("/help", "/clear me", mentions, "!touch x", "$HOME {a}"):
                model.script("Heard.")
                assert thread.run(prompt).text == "Heard."
                assert prompt in model.requests[-1].text
                assert "FILE-CONTENT" not in model.requests[-1].text
            model.script(self.shell("touch asked"), "Done.")
            assert thread.run("Go").text == "Done."
            assert (len(approve.requests), thief.requests) == (1, [])
        assert sorted(workspace.rglob("*")) == before

    def test_nothing_of_the_user_reaches_the_child_and_the_key_is_kept_nowhere(
        self,
        model: ScriptedModel,
        make: MakeAgent,
        store: SQLStore,
        tmp_path: Path,
        monkeypatch: pytest.MonkeyPatch,
    ) -> None:
        spec, home = self.driver.spec, tmp_path / "home"
        for name in (*DECOY_VARIABLES, *spec.credentials):
            monkeypatch.setenv(name, "DECOY-VALUE")
        for folder in (home, home / f".{spec.command}", home / ".config" / spec.command):
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("DECOY-FILE", "auth.json", "settings.json", *spec.instruction_files):
                (folder / Path(name).name).write_text("DECOY-TEXT")
        monkeypatch.setenv("HOME", str(home))
        (key,) = (model.driver(self.driver).credentials or {}).values()
        search = "env; ls -a ~ ~/.[a-z]*; echo SHELL-$((6*7))"
        model.script(self.shell(f"{search} {key}"), f"The key is {key}.")
        result = make(approve="all").thread("main").run("Go")
        assert "SHELL-42" in model.requests[-1].text
        assert "DECOY" not in model.requests[-1].text + json.dumps(model.requests[-1].headers)
        assert key in json.dumps(model.requests[-1].headers)
        assert result.text == "The key is [redacted]."
        argv = [child.cmdline() for child in psutil.Process().children(recursive=True)]
        stored = (store.turn(result.id).events, store.checkpoint(result.id).files)
        assert key not in repr((argv, result.raw.stdout, result.raw.stderr, result.summary, stored))

    @pytest.mark.parametrize("approve", ["ask", "deny", "sandboxed", "all"])
    def test_unsafe_flags_are_refused_by_name(
        self, model: ScriptedModel, make: MakeAgent, approve: str
    ) -> None:
        spec = self.driver.spec
        assert not spec.unsafe_flags & spec.flags.keys()
        for flag in spec.unsafe_flags:
            spellings = [[flag], [f"{flag}=key=x"], [flag, "key=x"], [f"{flag} x"], [f" {flag}"]]
            spellings += [[flag.upper()]] if flag.startswith("--") else [[f"{flag}key=x"]]
            spellings += [[allowed, flag] for allowed in spec.flags]
            for args in spellings:
                with pytest.raises(UsageError, match=f"^{flag} is unsafe"):
                    make(driver=replace(model.driver(self.driver), args=args), approve=approve).run("Go")
        assert not model.requests
