"""A person's answers: what they click or type becomes a decision, or a standing grant."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from agentcell.agents.approvals import ApprovalRequest, Gate
from agentcell.agents.grants import Grant, Grants, Scope
from agentcell.errors import UsageError
from agentcell.notebook.views.cards import typed_choices


class ApprovalAnswers:
    """The answers to the requests of one cell or chat turn. It is safe from any thread.

    Args:
        standing: The kernel's grants.
        scopes: What Always allow can cover, by its value on a card. The narrowest comes first.
    """

    def __init__(self, standing: Grants, scopes: Mapping[str, Scope]) -> None:
        self.scopes = scopes
        self._standing = standing
        self._gate: Gate | None = None

    @property
    def grants(self) -> list[Grant]:
        """Those that cover the run."""
        return gate.policy.grants if (gate := self._gate) else []

    def attach(self, gate: Gate | None) -> None:
        """Answer this run's requests from now on. `None` lets go of the last one."""
        self._gate = gate
        if gate:
            gate.honour(self._standing, tuple(self.scopes.values()))

    def answer(self, request: ApprovalRequest, action: str, text: str) -> None:
        """Act on a button. A second click is dropped.

        For `always`, the text is the scope. For `several`, it is a JSON list of the answers.
        """
        with suppress(UsageError):
            match action:
                case "allow":
                    request.approve()
                case "always" if (gate := self._gate) and request.ask.type == "permission":
                    if scope := self.scopes.get(text):
                        gate.allow_always(request, scope)
                case "deny":
                    request.deny(text)
                case "answer" if text.strip():
                    request.answer(text)
                case "several":
                    request.answer(_strings(text))

    def answer_typed(self, request: ApprovalRequest, line: str) -> None:
        """Act on a typed line. One that is not understood leaves the request open."""
        line = line.strip()
        word, _, rest = line.partition(" ")
        if request.ask.type == "question":
            numbered = typed_choices(request.ask)
            numbers = re.findall(r"[^\s,;、]+", unicodedata.normalize("NFKC", line))
            if request.ask.multiple and numbers and numbered.keys() >= set(numbers):
                self.answer(request, "several", json.dumps([numbered[n] for n in dict.fromkeys(numbers)]))
            else:
                self.answer(request, "answer" if line else "deny", numbered.get(line, line))
        elif line.lower() in ("y", "yes", "allow"):
            self.answer(request, "allow", "")
        elif line.lower() in ("a", "always"):
            self.answer(request, "always", next(iter(self.scopes)))
        elif word.lower().rstrip(",:.") in ("n", "no", "deny"):
            self.answer(request, "deny", rest.strip())

    def withdraw(self, name: str) -> None:
        """Take back the grant whose `str` this is."""
        self._standing.withdraw([grant for grant in self.grants if str(grant) == name])


def _strings(text: str) -> list[str]:
    """The texts in a JSON list, without those that are blank."""
    with suppress(ValueError):
        if isinstance(items := json.loads(text), list):
            return [item for item in items if isinstance(item, str) and item.strip()]
    return []
