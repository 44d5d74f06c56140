"""A conversation with a model: ask it, make the calls that it wants, and ask again until it wants none."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import anyio
import anyio.lowlevel
from pydantic_ai.messages import (
    BinaryContent,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings, ThinkingEffort
from pydantic_ai.tools import ToolDefinition

from agentcell.driver import (
    Checkpoint,
    Event,
    Host,
    InProcessSetup,
    ModelChosen,
    Notice,
    Part,
    Prompt,
    ProviderError,
    Retrying,
    ToolCall,
    ToolHost,
    ToolResult,
    UsageReported,
    UserMessage,
)
from agentcell_api import _checkpoint, _compaction, _output, _skills
from agentcell_api._requests import ContextFullError, RejectedError, request, usage_of

_UNFINISHED = {
    "length": "The answer was cut off at the model's limit. Ask for less.",
    "content_filter": "The vendor's content filter stopped the answer. Put the request another way.",
    "error": "The model broke off its answer. Run it again.",
}


class APIConnection:
    """One conversation. It is `Steerable` and `Reusable`. `window` is 0 if the context's size is unknown."""

    def __init__(self, model: Model, setup: InProcessSetup, window: int) -> None:
        self._model = model
        self._setup = setup
        self._window = window
        self._messages: list[ModelMessage] = _checkpoint.restore(setup.resume) if setup.resume else []
        self._settings = _settings(model, setup)
        self._parameters = _parameters(setup)
        # Where a schema is enforced, many servers leave the model no way to call a tool.
        self._enforces = (
            model.profile.get("supports_json_schema_output") and not self._parameters.function_tools
        )
        self._asked: list[UserPromptPart] = []
        self._waiting: list[str] = []
        self._thinking = anyio.CancelScope()
        self._is_interrupted = False

    async def turn(self, prompt: Prompt, host: Host) -> None:
        assert isinstance(host, ToolHost)
        if self._setup.effort and "thinking" not in self._settings:
            host.emit(Notice(f"{self._setup.model} is not known to take an effort, so none was sent."))
        self._is_interrupted, self._waiting = False, []
        schema, start = prompt.output_schema, len(self._messages)
        enforced = schema if schema and self._enforces and _output.can_be_enforced(schema) else None
        try:
            await self._converse(prompt, enforced, host)
        except RejectedError:
            if not enforced or len(self._messages) != start + 1:
                raise
            del self._messages[start:]  # It may be the schema that this server does not take.
            await self._converse(prompt, None, host)
            self._enforces = False

    async def steer(self, text: str) -> None:
        self._waiting.append(text)

    async def interrupt(self) -> None:
        self._is_interrupted = True
        self._thinking.cancel()

    async def reset(self) -> None:
        self._messages, self._asked = [], []

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        return _checkpoint.save(self._messages)

    async def _converse(self, prompt: Prompt, enforced: Mapping[str, Any] | None, host: ToolHost) -> None:
        text, parameters = prompt.text, self._parameters
        if schema := prompt.output_schema:
            if not enforced or (self._may_hide_schema and _output.has_descriptions(schema)):
                text = f"{text}\n\n{_output.in_words(schema)}"
            if enforced:
                output = OutputObjectDefinition(dict(enforced), name="answer")
                parameters = replace(parameters, output_mode="native", output_object=output)
        self._asked = [UserPromptPart(_content([Part(text), *prompt.images]))]
        self._messages.append(ModelRequest(list(self._asked)))
        while not self._is_interrupted:
            with anyio.CancelScope() as self._thinking:
                response = await self._respond(parameters, host)
            if self._is_interrupted or not response.tool_calls:
                return
            parts: list[ModelRequestPart] = [await self._call(call, host) for call in response.tool_calls]
            await anyio.lowlevel.checkpoint()  # An interrupt that a result has caused lands here.
            self._messages.append(ModelRequest([*parts, *self._deliver(host)]))

    @property
    def _may_hide_schema(self) -> bool:
        return bool(self._setup.base_url) or self._model.system == "ollama"

    def _deliver(self, host: Host) -> list[UserPromptPart]:
        """Take the person's waiting messages, unless the model will not be asked again."""
        texts, self._waiting = [] if self._is_interrupted else self._waiting, []
        for text in texts:
            host.emit(UserMessage(text))
        self._asked += (parts := [UserPromptPart(text) for text in texts])
        return parts

    async def _respond(self, parameters: ModelRequestParameters, host: Host) -> ModelResponse:
        """Get the next response, and add it to the conversation. A row's is not streamed: nobody watches."""

        async def ask() -> ModelResponse:
            stream = not self._setup.bare
            return await request(
                self._model, self._messages, self._settings, parameters, host.emit, stream=stream
            )

        if len(self._messages) > 1 and _compaction.is_nearly_full(self._messages, self._window):
            await self._compact(host)
        try:
            response = await ask()
        except ContextFullError:
            if len(self._messages) == 1:
                raise
            await self._compact(host)
            response = await ask()
        if response.model_name:
            host.emit(ModelChosen(response.model_name))
        tokens = response.usage.total_tokens
        host.emit(UsageReported(usage_of(response), context_tokens=tokens, context_window=self._window))
        _require_finished(response)
        if response.text or response.tool_calls:
            self._messages.append(response)
        elif not any(isinstance(part, ToolReturnPart) for part in self._messages[-1].parts):
            raise ProviderError("The model gave an empty answer. Run it again, or choose another model.")
        return response

    async def _compact(self, host: Host) -> None:
        ask = partial(self._ask_aside, host=host)
        self._messages = await _compaction.compacted(self._messages, self._asked, self._window, ask)
        host.emit(Notice("The conversation was near the model's limit, so a summary has replaced its past."))

    async def _ask_aside(self, text: str, host: Host) -> str:
        def emit(event: Event) -> None:
            if isinstance(event, Retrying):
                host.emit(event)

        messages = [ModelRequest([UserPromptPart(text)])]
        response = await request(self._model, messages, {}, ModelRequestParameters(), emit, stream=True)
        host.emit(UsageReported(usage_of(response)))
        if not (response.text or "").strip() or response.finish_reason in _UNFINISHED:
            raise ProviderError(
                "The conversation is too long, and the model failed to summarise it. Start a new thread."
            )
        return response.text or ""

    async def _call(self, call: ToolCallPart, host: ToolHost) -> ToolReturnPart:
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except (ValueError, AssertionError):
            problem = Part("The arguments are not one JSON object, so the call was not made.")
            host.emit(ToolCall(id := uuid.uuid4().hex, call.tool_name, preview=Part(str(call.args))))
            host.emit(result := ToolResult(id, (problem,), is_error=True))
        else:
            if call.tool_name == _skills.TOOL:
                result = _skills.read_skill(self._setup.skills, uuid.uuid4().hex, arguments, host)
            else:
                result = await host.call_tool(call.tool_name, arguments)
        content = _content(result.parts) or "The call gave no output."
        return ToolReturnPart(
            call.tool_name, content, call.tool_call_id, outcome="failed" if result.is_error else "success"
        )


def _settings(model: Model, setup: InProcessSetup) -> ModelSettings:
    settings = ModelSettings()
    if setup.effort and model.profile.get("supports_thinking"):
        settings["thinking"] = cast(ThinkingEffort, setup.effort)
    if (
        model.profile.get("supports_cache") and not setup.bare
    ):  # Writing to a cache costs more than a row saves.
        settings["cache"] = True
    return settings


def _parameters(setup: InProcessSetup) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool["description"],
            parameters_json_schema=tool["inputSchema"],
            strict=False,
        )
        for tool in setup.tools
    ]
    return ModelRequestParameters(
        function_tools=[*tools, _skills.skill_tool(setup.skills)] if setup.skills else tools,
        instruction_parts=[InstructionPart(setup.instructions)] if setup.instructions else [],
    )


def _content(parts: Sequence[Part]) -> str | list[str | BinaryContent]:
    text = "\n".join(part.text for part in parts if part.text)
    images = [BinaryContent(part.data, media_type=part.mime) for part in parts if part.data]
    return [*filter(None, [text]), *images] if images else text


def _require_finished(response: ModelResponse) -> None:
    """Refuse a response that the model did not finish. It would pass for a whole one."""
    if problem := _UNFINISHED.get(response.finish_reason or ""):
        raise ProviderError(problem)
