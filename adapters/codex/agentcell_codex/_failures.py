"""The causes of failed turns, from the errors that Codex reports."""

import json
import re
from contextlib import suppress

from agentcell.driver import ProviderError, Reason

_REASONS: dict[str, Reason] = {
    "unauthorized": "unauthorized",
    "rateLimitExceeded": "rate_limited",
    "usageLimitExceeded": "rate_limited",
    "flexUnavailable": "model_unavailable",
    "policyCapacityUnavailable": "model_unavailable",
    "internalServerError": "model_unavailable",
}
_NO_CREDIT = "Quota exceeded."
"""How Codex words `insufficient_quota`. Its code for that is the same as for a limit that will lift."""
_FRAMING = re.compile(r"^unexpected status \d+ [^:]*: |, url: [^\s,]+")
"""Around the API's words. In a boundary the URL is our gateway's."""


class SummariesRefusedError(ProviderError):
    """The error for a request for reasoning summaries, which OpenAI gives only to verified organisations."""


def explain(error: object, *, retried: bool) -> ProviderError:
    """Classify an error. Codex retries only what it takes for a fault of the network or the service."""
    fields = error if isinstance(error, dict) else {}
    detail = str(fields.get("additionalDetails") or fields.get("message") or "Codex gave no reason")
    detail = _FRAMING.sub("", detail)
    with suppress(ValueError, LookupError, TypeError):  # Of a bad request, Codex passes on the whole body.
        body = json.loads(detail)
        detail = str(body["error"]["message"] if "error" in body else body["detail"])
        match body:
            case {"error": {"param": "reasoning.summary"}}:
                return SummariesRefusedError(detail)
    info = fields.get("codexErrorInfo")
    match [*info.values()] if isinstance(info, dict) else info:
        case [{"httpStatusCode": int(status)}]:
            return ProviderError.from_status(status, detail)
        case [{"httpStatusCode": None}]:
            return ProviderError(detail, "model_unavailable")
        case "usageLimitExceeded" if detail.startswith(_NO_CREDIT):
            return ProviderError(_NO_CREDIT, "unauthorized", "billing")
        case "serverOverloaded":
            return ProviderError(detail, "model_unavailable", "overloaded")
        case str(code) if code in _REASONS:
            return ProviderError(detail, _REASONS[code])
        case "other" | None if retried:
            return ProviderError(detail, "model_unavailable")
    rejected = ProviderError.from_status(400, detail)  # Codex leaves out the status of a bad request.
    return ProviderError(detail, rejected.reason, rejected.cause)
