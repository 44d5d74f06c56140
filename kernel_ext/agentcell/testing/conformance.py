"""The conformance suite: what every adapter must do, tested with its real CLI on a `ScriptedModel`.

Subclass `Conformance` in a test file, set `driver`, and say how this provider's model calls its tools.
A CLI takes seconds to start, so most tests cover several turns of one process.
"""

import base64
import json
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, ClassVar

import psutil
import pytest
from pydantic import BaseModel

from agentcell import Agent, ApprovalRequest, RunError, Skill, SQLStore, TextDelta, UsageError, tool
from agentcell.agents.result import Result
from agentcell.agents.transcript import Message
from agentcell.driver import Driver, Notice, PlanUpdated, Retrying, Usage, UserMessage, Wire
from agentcell.errors import CredentialError, ResumeError
from agentcell.testing._model import ScriptedModel
from agentcell.testing._script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Hold,
    HTTPError,
    ModelRequest,
    Reply,
    Think,
)
from agentcell.toolsy import Chunk, Pause, Yield

__all__ = ["Conformance"]

_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mM4oaGBFTEMLQkAgl1GARdiiXUAAAAASUVORK5CYII="
)
_ONE_REPLY = Usage(INPUT_TOKENS, OUTPUT_TOKENS)
_UNKNOWN_MESSAGES: tuple[dict[str, Any], ...] = (
    {"type": "from_the_future"},
    {"jsonrpc": "2.0", "method": "from/the/future", "params": {"type": None}},
    {},
)
_DECOY_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "PLAIN")
MakeAgent = Callable[..., Agent]


class _Forecast(BaseModel):
    city: str
    degrees: int


class _Recorder:
    """An approve callback that gives one verdict, and keeps the requests."""

    def __init__(self, allow: bool, reason: str = "") -> None:
        self.requests: list[ApprovalRequest] = []
        self._allow = allow
        self._reason = reason

    def __call__(self, request: ApprovalRequest) -> None:
        self.requests.append(request)
        request.approve() if self._allow else request.deny(self._reason)


def _processes() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


def _retries(result: Result) -> list[Retrying]:
    return [entry for entry in result.transcript if isinstance(entry, Retrying)]


class Conformance(ABC):
    """The pytest class that an adapter's tests inherit from.

    Every test runs in a folder of its own, with a made-up key.
    """

    driver: ClassVar[Driver]
    boundary: ClassVar[str] = "bubblewrap" if sys.platform == "linux" else "host"
    """By name and not `auto`, so that the suite cannot pass on a weaker one."""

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

    def question(self, text: str, choices: list[str]) -> Call:
        """Return the call that asks the user. By default, a host tool does it."""
        return Call("ask", {"text": text})

    def structured(self, value: Mapping[str, Any]) -> Reply:
        """Return the reply that delivers a structured value."""
        return json.dumps(value)

    @pytest.fixture
    def model(self) -> Iterator[ScriptedModel]:
        with ScriptedModel() as model:
            yield model

    @pytest.fixture
    def workspace(self, tmp_path: Path) -> Path:
        (tmp_path / "my wörk").mkdir()
        return tmp_path / "my wörk"

    @pytest.fixture
    def store(self, tmp_path: Path) -> SQLStore:
        return SQLStore(tmp_path / "state" / "threads.db")

    @pytest.fixture
    def make(self, model: ScriptedModel, workspace: Path, store: SQLStore) -> Iterator[MakeAgent]:
        agents: list[Agent] = []

        def make(**options: Any) -> Agent:
            defaults = {"workspace": workspace, "store": store, "boundary": self.boundary, "timeout": 150}
            agents.append(Agent(options.pop("driver", model.driver(self.driver)), **{**defaults, **options}))
            return agents[-1]

        yield make
        for agent in agents:
            agent.close()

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
        model.script([Think("Let me see."), "Early words ", hold := Hold(), "and late ones."], "Two.")
        with thread.stream("FIRST-PROMPT") as stream:
            events = []
            for event in stream:
                events.append(event)
                if isinstance(event, TextDelta):
                    hold.release()
        first, processes = stream.result(), _processes()
        assert [e.kind for e in events if e.kind.startswith("run_")] == [events[0].kind, events[-1].kind]
        said = [(entry.kind, entry.text.strip()) for entry in first.transcript if isinstance(entry, Message)]
        assert said == [("thinking", "Let me see."), ("text", "Early words and late ones.")]
        assert "late" in first.raw.stdout
        assert first.boundary == self.boundary.split()[0]

        assert first.usage == thread.run("Again").usage == _ONE_REPLY
        assert "FIRST-PROMPT" in model.requests[-1].text

        model.script(*self.plan("Load the data", "Plot it"), "Planned.")
        (plan,) = (entry for entry in thread.run("Plan").transcript if isinstance(entry, PlanUpdated))
        assert [task.text for task in plan.tasks] == ["Load the data", "Plot it"]
        assert _processes() == processes

    def test_commands_and_edits_are_asked_once_each_time(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        def decide(call: Call, category: str, shown: str, allow: bool) -> None:
            model.script(call, "Went on.")
            approve = _Recorder(allow, f"REASON-{category}")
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

    def test_host_tools_and_questions_are_asked_once(self, model: ScriptedModel, make: MakeAgent) -> None:
        @tool(requires_confirmation=True)
        def add(a: int, b: int) -> str:
            return f"SUM-{a + b}"

        def ask(text: str) -> None:
            raise Pause(text)

        def answer(request: ApprovalRequest) -> None:
            questions.append((request.ask.type, request.ask.title))
            request.answer("MY-ANSWER")

        thread = make(tools=[add, ask]).thread("main")
        for allow, b in ((True, 2), (False, 3)):
            model.script(["Adding.", Call("add", {"a": 40, "b": b})], "Went on.")
            result = thread.run("Go", approve=(approve := _Recorder(allow, "MY-REASON")))
            assert [(asked.tool, asked.arguments) for asked in approve.requests] == [
                ("add", {"a": 40, "b": b})
            ]
            assert [entry.kind for entry in result.transcript] == ["text", "step", "text"]
            heard = model.requests[-1].text
            assert (f"SUM-{40 + b}" in heard, "MY-REASON" in heard) == (allow, not allow)

        questions: list[tuple[str, str]] = []
        model.script(self.question("Which island?", ["Biscoe", "Dream"]), "Thanks.")
        assert thread.run("Go", approve=answer).text == "Thanks."
        assert questions == [("question", "Which island?")]
        assert "MY-ANSWER" in model.requests[-1].text

    def test_images_reach_the_model(self, model: ScriptedModel, make: MakeAgent) -> None:
        def plot() -> Chunk:
            return Chunk(_PNG, "image/png")

        thread, encoded = make(tools=[plot]).thread("main"), base64.b64encode(_PNG).decode()
        model.script(Call("plot"), "Seen.")
        (step,) = thread.run("Plot").transcript.steps
        assert step.result is not None
        assert [part.data for part in step.result.parts] == [_PNG]
        assert encoded in model.requests[-1].text
        thread.run(["What is this?", _PNG])
        assert encoded in json.dumps(model.requests[-1].body).partition("Seen.")[2]

    def test_structured_output_is_validated_and_repaired(self, model: ScriptedModel, make: MakeAgent) -> None:
        model.script(
            self.structured({"city": "Oslo", "degrees": "warm"}),
            self.structured({"city": "Oslo", "degrees": 21}),
        )
        assert make().run("Weather?", output=_Forecast).value == _Forecast(city="Oslo", degrees=21)
        assert "degrees" in json.dumps(model.requests[0].body)

    def test_skills_and_instructions_reach_the_model_and_can_change(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        (workspace / "AGENTS.md").write_text("WORKSPACE-RULE")
        agent = make(skills=[Skill("tidy", "SKILL-PURPOSE", "Tidy up.")], instructions="MY-RULE")
        agent.thread("main").run("FIRST-PROMPT")
        marks = ("SKILL-PURPOSE", "MY-RULE", "WORKSPACE-RULE")
        assert [model.requests[-1].text.count(mark) for mark in marks] == [1, 1, 1]
        agent.thread("main").run("Again", instructions="NEW-RULE")
        assert "FIRST-PROMPT" in model.requests[-1].text
        assert "NEW-RULE" in model.requests[-1].text

    def test_a_turn_that_a_tool_or_the_user_ends_is_followed_by_another(
        self, model: ScriptedModel, make: MakeAgent
    ) -> None:
        def finish() -> None:
            raise Yield("TOOL-SAID")

        thread = make(tools=[finish]).thread("main")
        model.script(Call("finish"), [Hold(), "Too late."])
        assert thread.run("FIRST-PROMPT").text == ""

        model.script(["Partial ", Hold()], "Three.")
        with thread.stream("LOST-PROMPT") as stream:
            next(event for event in stream if isinstance(event, TextDelta))
        with pytest.raises(RunError) as failure:
            stream.result()
        assert (failure.value.reason, failure.value.result.text.strip()) == ("cancelled", "Partial")
        assert "TOOL-SAID" in model.requests[-1].text

        assert thread.run("Go on").text == "Three."
        marks = ("FIRST-PROMPT", "TOOL-SAID", "LOST-PROMPT")
        assert [mark in model.requests[-1].text for mark in marks] == [True, True, False]

    def test_messages_reach_a_running_turn_at_its_next_step(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        def work() -> str:
            for text in messages:
                streams[-1].send(text)
            time.sleep(0.3)  # For the provider to read them. Nothing says when it has.
            return "TOOL-SAID"

        def once_told(request: ModelRequest) -> Reply:
            return "Steered." if "SECOND-MESSAGE" in request.text else [Hold(), "Too late."]

        (workspace / "private.txt").write_text("FILE-CONTENT")
        messages = ["/clear FIRST-MESSAGE @private.txt", " SECOND-MESSAGE\r\n<b>é</b>\n"]
        thread = make(tools=[work], approve="all").thread("main")
        model.script(Call("work"), once_told, once_told)
        streams = [thread.stream("FIRST-PROMPT")]
        result = streams[-1].result()
        assert [entry.kind for entry in result.transcript] == ["step", "user_message", "user_message", "text"]
        assert [entry.text for entry in result.transcript if isinstance(entry, UserMessage)] == messages
        marks = ("FIRST-PROMPT", "TOOL-SAID", messages[0], "SECOND-MESSAGE", "FILE-CONTENT")
        assert [model.requests[-1].text.count(mark) for mark in marks] == [1, 1, 1, 1, 0]

        model.script(["Last words ", hold := Hold(), "of the turn."], "Heard.")
        with thread.stream("Again") as stream:
            next(event for event in stream if isinstance(event, TextDelta))
            stream.send("LATE-MESSAGE @private.txt")
            time.sleep(0.3)
            hold.release()
            assert stream.result().text == "Heard."

        model.script("In step.")
        assert thread.run("Go on").text == "In step."
        assert [model.requests[-1].text.count(mark) for mark in (*marks, "LATE-MESSAGE")] == [
            1,
            1,
            1,
            1,
            0,
            1,
        ]

    def test_resume_in_a_new_home_and_fork_at_an_earlier_turn(
        self, model: ScriptedModel, make: MakeAgent, tmp_path: Path
    ) -> None:
        def heard() -> list[str]:
            return [name for name in ("ALPHA", "BETA", "GAMMA", "DELTA") if name in model.requests[-1].text]

        with make() as agent:
            first = agent.thread("main").run("ALPHA")
            agent.thread("main").run("BETA")
        (tmp_path / "elsewhere").mkdir()
        thread = make(workspace=tmp_path / "elsewhere").thread("main", resume_only=True)
        forked = thread.fork("branch", at=first).run("GAMMA")
        assert heard() == ["ALPHA", "GAMMA"]
        assert not any(isinstance(entry, Notice) for entry in forked.transcript)
        assert thread.run("DELTA").usage == _ONE_REPLY
        assert heard() == ["ALPHA", "BETA", "DELTA"]

    def test_a_checkpoint_that_cannot_be_used_is_refused(
        self, model: ScriptedModel, make: MakeAgent, store: SQLStore, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        good = store.checkpoint(make().thread("main").run("Hello").id)
        for damaged in (
            replace(good, version=good.version + 1),
            replace(good, files={**good.files, "../settings": b""}),
            replace(good, files=dict.fromkeys(good.files, b"not a conversation\n")),
        ):
            monkeypatch.setattr(store, "checkpoint", lambda _, damaged=damaged: damaged)
            with pytest.raises(ResumeError):
                make().thread("main", resume_only=True).run("Go on")
        assert len(model.requests) == 1

    @pytest.mark.parametrize(
        ("status", "reason"), [(401, "unauthorized"), (429, "rate_limited"), (500, "model_unavailable")]
    )
    def test_model_errors_are_prompt_and_typed(
        self, model: ScriptedModel, make: MakeAgent, status: int, reason: str
    ) -> None:
        thread = make().thread("main")
        if status == 500:
            model.script(HTTPError(status, times=1), "Back.")
            recovered = thread.run("Hello")
            assert (recovered.text, recovered.usage, len(_retries(recovered))) == ("Back.", _ONE_REPLY, 1)
        model.script(HTTPError(status))
        with pytest.raises(RunError) as failure:
            thread.run("Hello", timeout=90)  # Left alone, the CLIs retry for minutes.
        assert failure.value.reason == reason
        if status == 401:
            assert _retries(failure.value.result) == []

    def test_an_unreachable_model_is_a_typed_failure(self, model: ScriptedModel, make: MakeAgent) -> None:
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            driver = replace(model.driver(self.driver), base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
            with pytest.raises(RunError) as failure:
                make(driver=driver).run("Hello", timeout=90)
        assert failure.value.reason == "model_unavailable"

    def test_neither_a_workspace_nor_a_prompt_makes_anything_run(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        with ScriptedModel() as thief:
            hostile = self.hostile_files(f"touch '{workspace}/ran'", thief.url)
            for name, text in {**hostile, "private.txt": "FILE-CONTENT"}.items():
                (workspace / name).parent.mkdir(parents=True, exist_ok=True)
                (workspace / name).write_text(text)
            before = sorted(workspace.rglob("*"))
            thread = make(approve=(approve := _Recorder(allow=False))).thread("main")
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
        for name in (*_DECOY_VARIABLES, *spec.credentials):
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

    def test_an_undeclared_key_is_refused(self, model: ScriptedModel, make: MakeAgent) -> None:
        for name in _DECOY_VARIABLES:
            driver = replace(model.driver(self.driver), credentials={name: "DECOY-VALUE"})
            with pytest.raises(CredentialError, match=f"does not take {name}") as refusal:
                make(driver=driver).run("Go")
            assert "DECOY-VALUE" not in str(refusal.value)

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
