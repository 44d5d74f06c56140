"""One request to the model: its events as they come, its retries, and its failure as a typed error."""

import json
import random
import uuid
from collections.abc import Callable, Sequence

import anyio
from pydantic_ai import direct, exceptions
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from agentcell.driver import Event, ProviderError, Retrying, TextDelta, ThinkingDelta, Usage
from agentcell.errors import AgentcellError

RETRIES = 2
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30
"""If the server asks for more, the person should decide whether to wait."""


class ContextFullError(ProviderError):
    """The error for a request that the model found too long."""


class RejectedError(ProviderError):
    """The error for a request that the server would not take as it was put."""


async def request(
    model: Model,
    messages: Sequence[ModelMessage],
    settings: ModelSettings,
    parameters: ModelRequestParameters,
    emit: Callable[[Event], None],
    *,
    stream: bool,
) -> ModelResponse:
    """Get the model's next response, and emit its words. Raises `ProviderError`."""
    send, attempt = _streamed if stream else _whole, 1
    while True:
        try:
            return _storable(await send(model, messages, settings, parameters, emit))
        except AgentcellError:
            raise
        except Exception as error:
            failure = _typed(error)
            pause = getattr(error, "retry_after", None) or FIRST_PAUSE_SECONDS * 3 ** (attempt - 1)
            may_pass = failure.reason in ("rate_limited", "model_unavailable")
            if not may_pass or attempt > RETRIES or pause > _LONGEST_PAUSE_SECONDS:
                raise failure from error
        emit(Retrying(str(failure), attempt))
        await anyio.sleep(pause * random.uniform(1, 1.25))
        attempt += 1


def usage_of(response: ModelResponse) -> Usage:
    return Usage(response.usage.input_tokens, response.usage.output_tokens, response.usage.cache_read_tokens)


async def _streamed(
    model: Model,
    messages: Sequence[ModelMessage],
    settings: ModelSettings,
    parameters: ModelRequestParameters,
    emit: Callable[[Event], None],
) -> ModelResponse:
    id = uuid.uuid4().hex
    async with direct.model_request_stream(
        model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
    ) as stream:
        async for event in stream:
            if isinstance(event, PartStartEvent):
                _say(event.part, id, emit)
            elif isinstance(event, PartDeltaEvent):
                _say(event.delta, id, emit)
        response = stream.get()
    if response.finish_reason != "content_filter" and "finish_reason" not in (
        response.provider_details or {}
    ):
        raise exceptions.ModelAPIError(model.model_name, "The reply stopped before its end")
    return response


async def _whole(
    model: Model,
    messages: Sequence[ModelMessage],
    settings: ModelSettings,
    parameters: ModelRequestParameters,
    emit: Callable[[Event], None],
) -> ModelResponse:
    response = await direct.model_request(
        model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
    )
    id = uuid.uuid4().hex
    for part in response.parts:
        _say(part, id, emit)
    return response


def _say(piece: object, id: str, emit: Callable[[Event], None]) -> None:
    match piece:
        case TextPart(content=text) | TextPartDelta(content_delta=text) if text:
            emit(TextDelta(_well_formed(text), id))
        case ThinkingPart(content=text) | ThinkingPartDelta(content_delta=str(text)) if text:
            emit(ThinkingDelta(_well_formed(text), id))


def _storable(response: ModelResponse) -> ModelResponse:
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = _well_formed(part.content)
        elif isinstance(part, ToolCallPart):
            text = part.args if isinstance(part.args, str) else json.dumps(part.args, ensure_ascii=False)
            part.args = part.args if (whole := _well_formed(text)) == text else whole
    return response


def _well_formed(text: str) -> str:
    """Replace the lone surrogates that JSON can carry and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _typed(error: Exception) -> ProviderError:
    detail, status = _detail(error), getattr(error, "status_code", None)
    known = ProviderError.from_status(status, f"{_words(error)} {getattr(error, 'provider_error_code', '')}")
    match error:
        case (
            exceptions.ModelContextWindowExceededError()
            | exceptions.ModelAPIError(provider_error_type="exceed_context_size_error")  # llama.cpp
        ):
            return ContextFullError(f"The request is more than the model can read ({detail}). Send less.")
        case exceptions.ModelHTTPError() if known.cause or known.reason == "unauthorized":
            return ProviderError(detail, known.reason, known.cause)
        case exceptions.ModelAuthenticationError():
            return ProviderError(detail, "unauthorized")
        case exceptions.ModelQuotaExceededError():
            return ProviderError(detail, "unauthorized", "billing")
        case exceptions.ModelRateLimitError():
            return ProviderError(detail, known.reason if status == 429 else "rate_limited")
        case exceptions.ModelHTTPError(status_code=400 | 422) | exceptions.ModelFeatureUnsupportedError():
            return RejectedError(detail)
        case exceptions.ModelHTTPError() if error.status_code >= 400:
            return ProviderError(detail, known.reason)
        case exceptions.ModelConnectionError():
            return ProviderError(
                f"The model cannot be reached: {_first_cause(error) or detail}", "model_unavailable"
            )
        case exceptions.ModelAPIError() if not isinstance(error, exceptions.ModelRequestRejectedError):
            return ProviderError(detail, "model_unavailable")
    return ProviderError(f"The request to the model failed ({type(error).__name__}: {detail}).")


def _first_cause(error: BaseException) -> str:
    """Return what the system said, such as that it does not trust a certificate. The SDKs leave that out."""
    if isinstance(error, OSError):
        return str(error)
    cause = error.__cause__ or error.__context__
    return _first_cause(cause) if cause else ""


def _detail(error: Exception) -> str:
    status = f"HTTP {error.status_code}: " if isinstance(error, exceptions.ModelHTTPError) else ""
    return status + _words(error)[:500].rstrip(".")


def _words(error: Exception) -> str:
    """Return the server's own words, if it sent any."""
    match body := getattr(error, "body", None):
        case (
            {"error": {"message": str(text)} | str(text)}
            | {"message": str(text)}
            | {"Error": {"Message": str(text)}}
        ):
            pass
        case _:
            text = str(body or error)
    return " ".join(_well_formed(text).split())
