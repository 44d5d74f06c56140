"""The checkpoint of a conversation: pydantic-ai's messages, one to a line, so that a turn only appends."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse

from agentcell.driver import Checkpoint
from agentcell.errors import ResumeError
from agentcell_api._driver import API

_VERSION = 1
_FILE = "messages.jsonl"


def save(messages: Sequence[ModelMessage]) -> Checkpoint:
    lines = (ModelMessagesTypeAdapter.dump_json([_without_address(each)])[1:-1] for each in messages)
    return Checkpoint(API.spec.codec, _VERSION, {_FILE: b"".join(line + b"\n" for line in lines)}, {})


def restore(checkpoint: Checkpoint) -> list[ModelMessage]:
    """Return the messages. Raises `ResumeError`."""
    checkpoint.require(_VERSION)
    try:
        return ModelMessagesTypeAdapter.validate_json(
            b"[%b]" % b",".join(checkpoint.files[_FILE].splitlines())
        )
    except (KeyError, ValueError):
        raise ResumeError("its checkpoint is damaged") from None


def _without_address(message: ModelMessage) -> ModelMessage:
    """A gateway's URL may hold a token."""
    return replace(message, provider_url=None) if isinstance(message, ModelResponse) else message
