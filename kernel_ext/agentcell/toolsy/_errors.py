"""The one error of the tool runtime, and which of its codes are raised or returned."""

from collections.abc import Iterable

from agentcell.errors import AgentcellError

from ._checks import strings

_INFRASTRUCTURE = frozenset(
    {
        "CAPABILITY_DENIED",
        "CHUNK_LIMIT_EXCEEDED",
        "DECODE_FAILED",
        "DEPENDENCY_MISSING",
        "HISTORY_INVALID",
        "INTERNAL",
        "MAX_STEPS_EXCEEDED",
        "POLICY_DENIED",
        "SESSION_MISSING",
        "SNAPSHOT_INVALID",
        "STATE_CODEC_MISSING",
        "STATE_INVALID",
        "TIMEOUT",
        "TOOL_NOT_FOUND",
        "TOOLS_CONTRACT_MISSING",
        "UNAVAILABLE",
    }
)


class ToolError(AgentcellError):
    """The failure of a tool call, and its cause.

    The code decides how the failure travels. A business failure is an answer for the model, and comes back
    as `Outcome.error`. An infrastructure failure is the host's problem, and is raised.

    Attributes:
        message: What went wrong, in words that are safe to show to a model.
        code: One of the runtime's codes, or your own. Your own are all business failures.
        retryable: Whether the same call may succeed later.
        fixable: The names of the arguments to correct.
    """

    def __init__(
        self, message: str, *, code: str = "TOOL_FAILED", retryable: bool = False, fixable: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retryable = retryable
        self.fixable = strings(fixable)

    @property
    def infrastructure(self) -> bool:
        """Whether a call raises this error rather than returning it."""
        return self.code in _INFRASTRUCTURE

    def __repr__(self) -> str:
        return f"ToolError({self.message!r}, code={self.code!r})"


def as_tool_error(error: BaseException, name: str) -> ToolError:
    """Classify whatever went wrong while the tool called `name` ran."""
    if isinstance(error, ToolError):
        return error
    if isinstance(error, TimeoutError):
        failure = ToolError(f"The tool {name!r} timed out.", code="TIMEOUT", retryable=True)
    else:
        # The text of a stray exception may hold a secret, so it stays on the cause.
        failure = ToolError(f"The tool {name!r} failed with {type(error).__name__}.", code="INTERNAL")
    failure.__cause__ = error
    return failure
