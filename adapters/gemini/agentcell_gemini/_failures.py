"""The causes of failed requests to the model.

Gemini CLI says so in text: a label, or the API's whole response.
"""

import json
import re

from agentcell.driver import ProviderError

_LABELS = {"QUOTA_EXCEEDED": (429, "Too many requests"), "SERVER_ERROR": (500, "The model's server failed")}


def explain(text: str, status: int | None = None) -> ProviderError:
    """Classify the CLI's words. `status` is its code for them, which is 500 where it knows none."""
    if "API_KEY_INVALID" in text:  # The Gemini API refuses a key with 400, not 401.
        return ProviderError("The API key is not valid", "unauthorized")
    status, message = _LABELS.get(text) or _unwrapped(status, text)
    if status in (None, 500) and "fetch failed" in message.lower().replace("_", " "):
        return ProviderError("The model cannot be reached", "model_unavailable")
    if status in (None, 500) and message == "terminated":  # Node's word for a connection that was cut.
        return ProviderError("The model's reply broke off", "model_unavailable")
    if status == 500 and re.search(r"(?i)(model|entity).* not found", message):
        status = 404  # The CLI drops the status of an unknown model.
    if status is None:
        return ProviderError(f"The model's reply failed ({message})", "model_unavailable")
    return ProviderError.from_status(status, message)


def _unwrapped(status: int | None, text: str) -> tuple[int | None, str]:
    """Return the status and message of the innermost error.

    The CLI's client puts a response that it cannot read into an error of its own.
    """
    try:
        body = json.loads(text[max(text.find("{"), 0) :])
    except ValueError:
        return status, text
    match body:
        case {"error": {"code": int(code), "message": str(message)}}:
            return _unwrapped(code, message)
    return status, text
