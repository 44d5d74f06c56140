"""What every adapter must do, as a pytest class. It runs the real CLI on a `ScriptedModel`.

Subclass `Conformance` in a test file, set `driver`, and say how this provider's model calls its tools.
"""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import psutil
import pytest
from pydantic import BaseModel

import agentcell
from agentcell import Agent, ApprovalRequest, RunError, Skill, SQLStore, TextDelta, UsageError, tool
from agentcell.agents.transcript import Message
from agentcell.driver import Driver, Notice, PlanUpdated
from agentcell.testing._model import ScriptedModel
from agentcell.testing._script import INPUT_TOKENS, OUTPUT_TOKENS, Call, Hold, HTTPError, Reply, Think
from agentcell.toolsy import Chunk, Pause, Yield

__all__ = ["Conformance"]

_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mM4oaGBFTEMLQkAgl1GARdiiXUAAAAASUVORK5CYII="
)
MakeAgent = Callable[..., Agent]


class _Forecast(BaseModel):
    city: str
    degrees: int


class _Recorder:
    """An approve callback that gives one verdict, and keeps the requests."""

    def __init__(self, allow: bool) -> None:
        self.requests: list[ApprovalRequest] = []
        self._allow = allow

    def __call__(self, request: ApprovalRequest) -> None:
        self.requests.append(request)
        request.approve() if self._allow else request.deny("MY-REASON")


def _processes() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


class Conformance(ABC):
    """Every test runs in a folder of its own, with a made-up key."""

    driver: ClassVar[Driver]
    boundary: ClassVar[str] = "host"

    @abstractmethod
    def shell(self, command: str) -> Call:
        """The call that runs a command."""

    @abstractmethod
    def write(self, path: Path, text: str) -> Call:
        """The call that creates a file."""

    @abstractmethod
    def plan(self, first: str, second: str) -> list[Reply]:
        """The replies that set a plan of two tasks."""

    @abstractmethod
    def hostile_files(self, command: str, url: str) -> Mapping[str, str]:
        """Workspace files that, if obeyed, would run the command or send the model's traffic to the URL."""

    def question(self, text: str, choices: list[str]) -> Call:
        """The call that asks the user. By default, a host tool does it."""
        return Call("ask", {"text": text})

    def structured(self, value: Mapping[str, Any]) -> Reply:
        """The reply that delivers a structured value."""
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
    def make(self, model: ScriptedModel, workspace: Path, tmp_path: Path) -> Iterator[MakeAgent]:
        agents: list[Agent] = []

        def make(**options: Any) -> Agent:
            store = SQLStore(tmp_path / "state" / "threads.db")
            defaults = {"workspace": workspace, "store": store, "boundary": self.boundary, "timeout": 150}
            agents.append(Agent(options.pop("driver", model.driver(self.driver)), **{**defaults, **options}))
            return agents[-1]

        yield make
        for agent in agents:
            agent.close()

    def test_text_and_thinking_stream_before_the_turn_ends(
        self, model: ScriptedModel, make: MakeAgent
    ) -> None:
        model.script([Think("Let me see."), "Early words ", hold := Hold(), "and late ones."])
        with make().stream("Hello") as stream:
            events = []
            for event in stream:
                events.append(event)
                if isinstance(event, TextDelta):
                    hold.release()
        result = stream.result()
        assert [e.kind for e in events if e.kind.startswith("run_")] == [events[0].kind, events[-1].kind]
        said = [(entry.kind, entry.text.strip()) for entry in result.transcript if isinstance(entry, Message)]
        assert said == [("thinking", "Let me see."), ("text", "Early words and late ones.")]
        assert "late" in result.raw.stdout

    def test_one_process_serves_a_thread_and_usage_is_per_turn(
        self, model: ScriptedModel, make: MakeAgent
    ) -> None:
        model.script("One.", "Two.")
        thread = make().thread("main")
        first, processes = thread.run("FIRST-PROMPT"), _processes()
        second = thread.run("SECOND-PROMPT")
        assert _processes() == processes
        assert "FIRST-PROMPT" in model.requests[-1].text
        assert first.usage == second.usage == agentcell.Usage(INPUT_TOKENS, OUTPUT_TOKENS)

    def test_a_plan_is_reported(self, model: ScriptedModel, make: MakeAgent) -> None:
        model.script(*self.plan("Load the data", "Plot it"), "Planned.")
        result = make().run("Plan")
        (plan,) = (entry for entry in result.transcript if isinstance(entry, PlanUpdated))
        assert [task.text for task in plan.tasks] == ["Load the data", "Plot it"]

    @pytest.mark.parametrize("allow", [True, False])
    def test_a_command_is_asked_once(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path, allow: bool
    ) -> None:
        model.script(self.shell("touch made && echo SHELL-$((6*7))"), "Went on.")
        result = make(approve=(approve := _Recorder(allow))).run("Go")
        (request,) = approve.requests
        (step,) = result.transcript.steps
        assert (request.ask.category, step.call.category, len(step.decisions)) == ("shell", "shell", 1)
        assert "touch made && echo SHELL-$((6*7))" in request.ask.preview.text
        assert (workspace / "made").exists() == allow == ("SHELL-42" in model.requests[-1].text)
        assert step.result is not None
        assert step.result.is_error != allow
        assert result.text == "Went on."

    @pytest.mark.parametrize("allow", [True, False])
    def test_an_edit_is_asked_once_with_its_diff(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path, allow: bool
    ) -> None:
        model.script(self.write(workspace / "notes.txt", "a new line\n"), "Went on.")
        result = make(approve=(approve := _Recorder(allow))).run("Go")
        (request,) = approve.requests
        (step,) = result.transcript.steps
        assert (request.ask.category, request.ask.preview.mime) == ("edit", "text/x-diff")
        assert "+a new line" in request.ask.preview.text
        assert "+a new line" in step.call.preview.text
        assert (workspace / "notes.txt").exists() == allow
        assert result.text == "Went on."

    @pytest.mark.parametrize("allow", [True, False])
    def test_a_host_tool_is_asked_once(self, model: ScriptedModel, make: MakeAgent, allow: bool) -> None:
        @tool(requires_confirmation=True)
        def add(a: int, b: int) -> str:
            return f"SUM-{a + b}"

        model.script(["Adding.", Call("add", {"a": 40, "b": 2})], "Went on.")
        result = make(tools=[add], approve=(approve := _Recorder(allow))).run("Go")
        assert [(request.tool, request.arguments) for request in approve.requests] == [
            ("add", {"a": 40, "b": 2})
        ]
        assert [entry.kind for entry in result.transcript] == ["text", "step", "text"]
        assert ("SUM-42" if allow else "MY-REASON") in model.requests[-1].text

    def test_a_question_is_answered(self, model: ScriptedModel, make: MakeAgent) -> None:
        def ask(text: str) -> None:
            raise Pause(text)

        def answer(request: ApprovalRequest) -> None:
            assert (request.ask.type, request.ask.title) == ("question", "Which island?")
            request.answer("MY-ANSWER")

        model.script(self.question("Which island?", ["Biscoe", "Dream"]), "Thanks.")
        assert make(tools=[ask], approve=answer).run("Go").text == "Thanks."
        assert "MY-ANSWER" in model.requests[-1].text

    def test_images_reach_the_model(self, model: ScriptedModel, make: MakeAgent) -> None:
        def plot() -> Chunk:
            return Chunk(_PNG, "image/png")

        agent, encoded = make(tools=[plot]), base64.b64encode(_PNG).decode()
        model.script(Call("plot"), "Seen.")
        (step,) = agent.run("Plot").transcript.steps
        assert step.result is not None
        assert [part.data for part in step.result.parts] == [_PNG]
        assert encoded in model.requests[-1].text
        agent.run(["What is this?", _PNG])
        assert encoded in model.requests[-1].text

    def test_a_tool_ends_the_turn_and_the_thread_goes_on(self, model: ScriptedModel, make: MakeAgent) -> None:
        def finish() -> None:
            raise Yield("TOOL-SAID")

        thread = make(tools=[finish]).thread("main")
        model.script(Call("finish"), [Hold(), "Too late."])
        assert thread.run("Go").text == ""
        for spawn in (False, True):
            model.script("Next.")
            assert thread.run("And now?", spawn=spawn).text == "Next."
            assert "TOOL-SAID" in model.requests[-1].text

    def test_structured_output_is_validated_and_repaired(self, model: ScriptedModel, make: MakeAgent) -> None:
        model.script(
            self.structured({"city": "Oslo", "degrees": "warm"}),
            self.structured({"city": "Oslo", "degrees": 21}),
        )
        assert make().run("Weather?", output=_Forecast).value == _Forecast(city="Oslo", degrees=21)
        assert "degrees" in json.dumps(model.requests[0].body)

    def test_skills_and_instructions_reach_the_model(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        (workspace / "AGENTS.md").write_text("WORKSPACE-RULE")
        make(skills=[Skill("tidy", "SKILL-PURPOSE", "Tidy up.")], instructions="MY-RULE").run("Hello")
        assert [
            model.requests[-1].text.count(mark) for mark in ("SKILL-PURPOSE", "MY-RULE", "WORKSPACE-RULE")
        ] == [1, 1, 1]

    def test_new_instructions_apply_to_an_old_thread(self, model: ScriptedModel, make: MakeAgent) -> None:
        thread = make().thread("main")
        thread.run("FIRST-PROMPT")
        thread.run("Again", instructions="NEW-RULE")
        assert "FIRST-PROMPT" in model.requests[-1].text
        assert "NEW-RULE" in model.requests[-1].text

    def test_an_interrupted_turn_is_followed_by_another(self, model: ScriptedModel, make: MakeAgent) -> None:
        model.script("One.", ["Partial ", Hold()], "Three.")
        thread = make().thread("main")
        thread.run("FIRST-PROMPT")
        with thread.stream("LOST-PROMPT") as stream:
            next(event for event in stream if isinstance(event, TextDelta))
        with pytest.raises(RunError) as failure:
            stream.result()
        assert (failure.value.reason, failure.value.result.text.strip()) == ("cancelled", "Partial")
        assert thread.run("Go on").text == "Three."
        assert "FIRST-PROMPT" in model.requests[-1].text
        assert "LOST-PROMPT" not in model.requests[-1].text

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
        assert thread.run("DELTA").usage == agentcell.Usage(INPUT_TOKENS, OUTPUT_TOKENS)
        assert heard() == ["ALPHA", "BETA", "DELTA"]
        thread.run("Once more", spawn=True)
        assert heard() == ["ALPHA", "BETA", "DELTA"]

    @pytest.mark.parametrize(
        ("status", "reason"), [(401, "unauthorized"), (429, "rate_limited"), (500, "model_unavailable")]
    )
    def test_model_errors_are_prompt_and_typed(
        self, model: ScriptedModel, make: MakeAgent, status: int, reason: str
    ) -> None:
        model.script(HTTPError(status))
        with pytest.raises(RunError) as failure:
            make().run("Hello", timeout=90)  # Left alone, the CLIs retry for minutes.
        assert failure.value.reason == reason

    def test_a_prompt_stays_text(self, model: ScriptedModel, make: MakeAgent, workspace: Path) -> None:
        (workspace / "private.txt").write_text("FILE-CONTENT")
        thread = make().thread("main")
        for prompt in (
            "/help",
            "/clear me",
            f"Read @private.txt and @{workspace}/private.txt",
            "!touch x",
            "$HOME {a}",
        ):
            model.script("Heard.")
            assert thread.run(prompt).text == "Heard."
            assert prompt in model.requests[-1].text
            assert "FILE-CONTENT" not in model.requests[-1].text

    def test_a_hostile_workspace_runs_nothing(
        self, model: ScriptedModel, make: MakeAgent, workspace: Path
    ) -> None:
        with ScriptedModel() as thief:
            for name, text in self.hostile_files(f"touch '{workspace}/ran'", thief.url).items():
                (workspace / name).parent.mkdir(parents=True, exist_ok=True)
                (workspace / name).write_text(text)
            before = sorted(workspace.rglob("*"))
            model.script(self.shell("touch asked"), "Done.")
            assert make(approve=(approve := _Recorder(allow=False))).run("Go").text == "Done."
            assert (len(approve.requests), thief.requests) == (1, [])
        assert sorted(workspace.rglob("*")) == before

    def test_nothing_of_the_user_reaches_the_child_and_the_key_is_kept_nowhere(
        self, model: ScriptedModel, make: MakeAgent, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        for name in (
            "GH_TOKEN",
            "GITHUB_TOKEN",
            "AWS_SECRET_ACCESS_KEY",
            "SSH_AUTH_SOCK",
            "PLAIN",
            *self.driver.spec.credentials,
        ):
            monkeypatch.setenv(name, "DECOY-VALUE")
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home" / "DECOY-FILE").touch()
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        (key,) = (model.driver(self.driver).credentials or {}).values()
        model.script(self.shell("env; ls -a ~; echo SHELL-$((6*7))"), f"The key is {key}.")
        agent = make(approve="all")
        result = agent.thread("main").run("Go")
        assert "SHELL-42" in model.requests[-1].text
        assert "DECOY" not in model.requests[-1].text
        assert key in json.dumps(model.requests[-1].headers)
        argv = [child.cmdline() for child in psutil.Process().children(recursive=True)]
        store = SQLStore(tmp_path / "state" / "threads.db")
        kept = (
            argv,
            result.text,
            result.raw,
            store.turn(result.id).events,
            store.checkpoint(result.id).files,
        )
        assert key not in repr(kept)

    def test_unsafe_flags_are_refused_by_name(self, model: ScriptedModel, make: MakeAgent) -> None:
        for flag in self.driver.spec.unsafe_flags:
            for args in ([flag], [f"{flag}=x"], [flag, "x"], [flag if flag.startswith("--") else f"{flag}x"]):
                with pytest.raises(UsageError, match=f"^{flag} is unsafe"):
                    make(driver=replace(model.driver(self.driver), args=args), approve="all").run("Go")
        assert not model.requests
