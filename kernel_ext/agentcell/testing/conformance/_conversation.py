"""The part of the conformance suite that needs no shell and no files."""

import base64
import json
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pytest
from pydantic import BaseModel

from agentcell import Agent, ApprovalRequest, RunError, Skill, SQLStore, TextDelta, Thread, tool
from agentcell.agents.result import Result
from agentcell.agents.transcript import Message
from agentcell.driver import Driver, Notice, Retrying, Usage, UserMessage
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

_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mM4oaGBFTEMLQkAgl1GARdiiXUAAAAASUVORK5CYII="
)
_ONE_REPLY = Usage(INPUT_TOKENS, OUTPUT_TOKENS)
DECOY_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "PLAIN")
MakeAgent = Callable[..., Agent]


class _Forecast(BaseModel):
    city: str
    degrees: int


class Recorder:
    """An approve callback that gives one verdict, and keeps the requests."""

    def __init__(self, allow: bool, reason: str = "") -> None:
        self.requests: list[ApprovalRequest] = []
        self._allow = allow
        self._reason = reason

    def __call__(self, request: ApprovalRequest) -> None:
        self.requests.append(request)
        request.approve() if self._allow else request.deny(self._reason)


def _retries(result: Result) -> list[Retrying]:
    return [entry for entry in result.transcript if isinstance(entry, Retrying)]


class ConversationConformance:
    """The pytest class for a provider with no shell or files, such as an `InProcessDriver`.

    Every test runs in a folder of its own, with a made-up key.
    """

    driver: ClassVar[Driver]
    boundary: ClassVar[str] = "bubblewrap" if sys.platform == "linux" else "host"
    """By name and not `auto`, so that the suite cannot pass on a weaker one."""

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

    def test_one_process_streams_the_turns_of_a_thread(self, model: ScriptedModel, make: MakeAgent) -> None:
        thread = make().thread("main")
        self._ask_again(model, thread, self._stream(model, thread))

    def _stream(self, model: ScriptedModel, thread: Thread) -> Result:
        model.script([Think("Let me see."), "Early words ", hold := Hold(), "and late ones."], "Two.")
        with thread.stream("FIRST-PROMPT") as stream:
            events = []
            for event in stream:
                events.append(event)
                if isinstance(event, TextDelta):
                    hold.release()
        first = stream.result()
        assert [e.kind for e in events if e.kind.startswith("run_")] == [events[0].kind, events[-1].kind]
        said = [(entry.kind, entry.text.strip()) for entry in first.transcript if isinstance(entry, Message)]
        assert said == [("thinking", "Let me see."), ("text", "Early words and late ones.")]
        return first

    def _ask_again(self, model: ScriptedModel, thread: Thread, first: Result) -> None:
        assert first.usage == thread.run("Again").usage == _ONE_REPLY
        assert "FIRST-PROMPT" in model.requests[-1].text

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
            result = thread.run("Go", approve=(approve := Recorder(allow, "MY-REASON")))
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

    def test_an_undeclared_key_is_refused(self, model: ScriptedModel, make: MakeAgent) -> None:
        for name in DECOY_VARIABLES:
            driver = replace(model.driver(self.driver), credentials={name: "DECOY-VALUE"})
            with pytest.raises(CredentialError, match=f"does not take {name}") as refusal:
                make(driver=driver).run("Go")
            assert "DECOY-VALUE" not in str(refusal.value)
