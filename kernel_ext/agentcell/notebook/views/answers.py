"""Turns what a person clicks or types into answers, and remembers what they always allow."""

from contextlib import suppress

from agentcell.agents.approvals import ApprovalRequest
from agentcell.errors import UsageError

Permission = tuple[str, str]
"""A tool's category and name: a provider's own tool is not the host tool of the same name."""


class ApprovalAnswers:
    """One for each cell. `until_restart` is the kernel's, and is shared."""

    def __init__(self, until_restart: set[Permission]) -> None:
        self._always: dict[str, set[Permission]] = {"cell": set(), "kernel": until_restart}
        self._open: list[ApprovalRequest] = []

    def admit(self, request: ApprovalRequest) -> bool:
        """Take a new request. Returns whether it still needs the person."""
        self._open = [*(earlier for earlier in self._open if earlier.is_open), request]
        self._apply_always()
        return request.is_open

    def answer(self, request: ApprovalRequest, action: str, text: str) -> None:
        """Act on a button. For `always`, the text is the scope. A second click is dropped."""
        with suppress(UsageError):
            match action:
                case "allow":
                    request.approve()
                case "always" if text in self._always:
                    request.approve()
                    self._always[text].add((request.ask.category, request.tool))
                    self._apply_always()
                case "deny":
                    request.deny(text)
                case "answer" if text.strip():
                    request.answer(text)

    def answer_typed(self, request: ApprovalRequest, line: str) -> None:
        """Act on a typed line. One that is not understood leaves the request open."""
        line, choices = line.strip(), request.ask.choices
        word, _, rest = line.partition(" ")
        if request.ask.type == "question":
            numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
            self.answer(request, "answer" if line else "deny", numbered.get(line, line))
        elif line.lower() in ("y", "yes", "allow"):
            self.answer(request, "allow", "")
        elif line.lower() in ("a", "always") and request.ask.type == "permission":
            self.answer(request, "always", "cell")
        elif word.lower().rstrip(",:.") in ("n", "no", "deny"):
            self.answer(request, "deny", rest.strip())

    def _apply_always(self) -> None:
        allowed = set().union(*self._always.values())
        for request in self._open:
            if request.ask.type == "permission" and (request.ask.category, request.tool) in allowed:
                self.answer(request, "allow", "")
