"""Compaction, which puts the model's summary in the place of a conversation that is about to outgrow it."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from agentcell_api._requests import ContextFullError

_FULL = 0.8
_CHARACTERS_A_TOKEN = 3
"""Low, as for code and figures. Only what the model has not counted yet is estimated."""
_IMAGE_CHARACTERS = 1500 * _CHARACTERS_A_TOKEN
_SHORTEST_PIECE = 500
_TASK = (
    "Write notes with which an assistant can go on with this conversation without seeing it. Keep what the "
    "user asked for and ruled out, what was done, every name of a variable or file, and the figures found, "
    "exactly. Write only the notes, briefly."
)
_NOTES = "Notes on the conversation so far, which was shortened to fit:\n<notes>\n{}\n</notes>"
_GO_ON = "The notes include your work on that request so far. Go on from there."


def is_nearly_full(messages: Sequence[ModelMessage], window: int) -> bool:
    """Whether the next request would fill most of the window, and a summary would free a part of it."""
    uncounted, counted = 0, 0
    for message in reversed(messages):
        if isinstance(message, ModelResponse) and message.usage.input_tokens:
            counted = message.usage.total_tokens
            break
        uncounted += _size([message])
    if not window or counted + uncounted / _CHARACTERS_A_TOKEN < _FULL * window:
        return False
    return _size(messages) / _CHARACTERS_A_TOKEN > (1 - _FULL) * window / 2


async def compacted(
    messages: Sequence[ModelMessage],
    asked: Sequence[UserPromptPart],
    window: int,
    ask: Callable[[str], Awaitable[str]],
) -> list[ModelMessage]:
    """Return a summary, then what the person has `asked` in this turn, then the last step if it is small."""
    room = window * _CHARACTERS_A_TOKEN // 2 or _size(messages) // 2
    last_step = list(messages[-2:])
    in_mid_turn = any(isinstance(part, ToolReturnPart) for part in messages[-1].parts)
    if not in_mid_turn or _size(last_step) > room // 4:
        last_step = []
    older = messages[: len(messages) - len(last_step)] if in_mid_turn else messages[:-1]
    notes = await _summary("\n\n".join(_lines(older)), max(room, _SHORTEST_PIECE), ask)
    unseen = [part for part in asked if not any(part is kept for each in last_step for kept in each.parts)]
    parts = [UserPromptPart(_NOTES.format(notes)), *unseen, *[UserPromptPart(_GO_ON)] * in_mid_turn]
    return [ModelRequest(parts), *last_step]


async def _summary(text: str, room: int, ask: Callable[[str], Awaitable[str]]) -> str:
    """Summarise a text piece by piece, so that all of it is read however small the window is."""
    notes = ""
    while text:
        earlier = f"{_NOTES.format(notes)}\n\n" if notes else ""
        try:
            notes = await ask(f"{earlier}<conversation>\n{text[:room]}\n</conversation>\n\n{_TASK}")
        except ContextFullError:
            if (room := min(room, len(text)) // 2) < _SHORTEST_PIECE:
                raise
        else:
            text = text[room:]
    return notes


def _lines(messages: Sequence[ModelMessage]) -> Iterator[str]:
    for part in (part for message in messages for part in message.parts):
        match part:
            case UserPromptPart():
                yield f"User: {_text(part.content)}"
            case TextPart():
                yield f"Assistant: {part.content}"
            case ToolCallPart():
                yield f"Assistant calls {part.tool_name}: {part.args}"
            case ToolReturnPart():
                yield f"Result of {part.tool_name}: {_text(part.content)}"


def _text(content: object) -> str:
    items = content if isinstance(content, list | tuple) else [content]
    return "\n".join(item if isinstance(item, str) else "[image]" for item in items)


def _size(messages: Sequence[ModelMessage]) -> int:
    return sum(len(line) + line.count("[image]") * _IMAGE_CHARACTERS for line in _lines(messages))
