"""The error of a failed turn, and the diagnosis of what a vendor's API answered."""

import re
from typing import Literal, Self

from agentcell.driver.events import Reason
from agentcell.errors import AgentcellError

Cause = Literal["billing", "country", "no_answer", "no_quota", "overloaded", "permission", "unknown_model"]
"""What is wrong, where that is more than a `Reason` says. It chooses the advice, and is not stored."""

# A status is not enough: vendors say "no credit" with 400, 402 or 429, and "bad key" with 400, 401 or 403.
# Most CLIs pass on only the words. The first row that matches `STATUS words` holds.
_DIAGNOSES: tuple[tuple[str, Reason, Cause | None], ...] = (
    (r"^401 .*(IP (is )?not authorized|missing scopes|member of an org)", "unauthorized", "permission"),
    (r"^401 |^40[03] .*(API_KEY_INVALID|API key (not valid|expired|was reported))", "unauthorized", None),
    (r"^403 .*(make sure your API key is valid|token.* (expired|invalid|revoked))", "unauthorized", None),
    (r"^400 .*(organization has been disabled|disabled organization)", "unauthorized", None),
    (r"^429 .*\blimit: 0\b", "unauthorized", "no_quota"),
    (r"^402 |insufficient_quota|billing_(hard_limit|not_active)", "unauthorized", "billing"),
    (r"^4.. .*(project|organization) has reached its [\w ]*(spend|usage) limit", "unauthorized", "billing"),
    (r"credit_balance_exhausted|(spend|organization_usage)_limit_exceeded", "unauthorized", "billing"),
    (
        r"^4.. .*(credit balance is too low|credits are depleted|(requires|enable) billing)",
        "unauthorized",
        "billing",
    ),
    (
        r"^4.. .*(your daily quota|reached your [\w ]*API usage limits|spending cap)",
        "unauthorized",
        "billing",
    ),
    (
        r"^40[03] .*(unsupported.countr|territory not supported|location is not supported)",
        "unauthorized",
        "country",
    ),
    (r"^403 |^40[04] .*(not have access to model|verified to use the model)", "unauthorized", "permission"),
    (r"^404 |model_not_(found|supported)", "agent_error", "unknown_model"),
    (r"^400 .*\bmodel (\S+ )?(does not exist|is not supported|is invalid)", "agent_error", "unknown_model"),
    (r"^429 .*tokens must be reduced", "agent_error", None),  # It alone is over the limit for a minute.
    (r"^429 ", "rate_limited", None),
    (r"^529 |^5.. .*(overloaded|high demand)", "model_unavailable", "overloaded"),
    (r"^5.. ", "model_unavailable", None),
)


class ProviderError(AgentcellError):
    """A driver's report that a turn failed. Users meet it as a `RunError`, with advice added.

    The reason `unauthorized` stands for all that the account may not do, so nothing tries it again.
    """

    def __init__(self, message: str, reason: Reason = "agent_error", cause: Cause | None = None) -> None:
        super().__init__(message)
        self.reason: Reason = reason
        self.cause: Cause | None = cause

    @classmethod
    def from_status(cls, status: int | None, detail: str) -> Self:
        """Classify a failed request to the model. `detail` is the API's message, with its code if known."""
        message = f"HTTP {status}: {detail}" if status else detail
        for pattern, reason, cause in _DIAGNOSES:
            if re.search(pattern, f"{status} {detail:.2000}", re.IGNORECASE | re.DOTALL):
                return cls(message, reason, cause)
        return cls(message)
