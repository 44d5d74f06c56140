"""The agent of an `--each` cell. It is the conversation's at first, and then the one that has answered.

Or one question to another provider would send it the whole table, the next time that the cell runs.
"""

from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from agentcell.agents.batch.reuse.answer_cache import note_key
from agentcell.errors import AgentcellError, StoreError
from agentcell.notebook.conversation.places import place_of
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.request import CellRequest
from agentcell.notebook.turns.resolve import ResolvedAgent


class _AgentNote(BaseModel, frozen=True):
    """The stored form of a `ResolvedAgent`."""

    name: str | None
    provider: str
    model: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.name or self.provider, self.model]))


class EachAgent:
    """The choice of who answers a cell's rows.

    Attributes:
        resolved: The agent.
        notice: What the person must know if that is not the one that a new cell would get.
    """

    def __init__(self, session: NotebookSession, request: CellRequest, page: NotebookPage) -> None:
        arguments = request.arguments
        given = resolve.store_of(resolve.given_agent(session, arguments.agent))
        self._store = session.store(given)
        self._key = note_key("agent", request.tags[0], _settings(session))
        self.notice = ""
        last = place_of(session, request, page, given).predecessor()
        kept = self._kept(session, request)
        self.resolved = kept or resolve.resolve_agent(session, arguments, last)
        with suppress(AgentcellError):
            if kept and _differ(kept, usual := resolve.resolve_agent(session, arguments, last)):
                self.notice = (
                    f"This batch stays with {_note_of(kept)}, which has answered it before. "
                    f"To ask {_note_of(usual)} instead, name that in the cell."
                )

    def keep(self) -> None:
        """Note that the agent has answered."""
        with suppress(StoreError):
            self._store.keep_answers({self._key: _note_of(self.resolved).model_dump_json()})

    def _kept(self, session: NotebookSession, request: CellRequest) -> ResolvedAgent | None:
        if not (text := self._store.answers([self._key]).get(self._key)):
            return None
        note, configured = _AgentNote.model_validate_json(text), resolve.given_agent(session, None)
        is_configured = configured and configured.driver.spec.name == note.provider
        name = note.name or (None if is_configured else note.provider)
        agent = resolve.resolve_agent(session, replace(request.arguments, agent=name, model=note.model), None)
        return agent if _note_of(agent).provider == note.provider else None  # Its variable may hold another.


def _note_of(agent: ResolvedAgent) -> _AgentNote:
    return _AgentNote(name=agent.name, provider=agent.config.driver.spec.name, model=agent.model)


def _differ(one: ResolvedAgent, other: ResolvedAgent) -> bool:
    return (one.config.driver, one.config.options.model) != (other.config.driver, other.config.options.model)


def _settings(session: NotebookSession) -> object:
    """The settings that choose an agent. Whoever changes them wants the choice made anew."""
    configured = resolve.given_agent(session, None)
    return configured.driver.spec.name if configured else session.setting("agent"), session.setting("model")
