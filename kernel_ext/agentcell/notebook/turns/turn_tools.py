"""The assembly of one turn's toolbox: the kernel's tools, the sandbox's, the cell's and the Agent's."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from agentcell.agents.run.config import AgentConfig
from agentcell.agents.toolbox import Toolbox
from agentcell.errors import SetupError
from agentcell.notebook import data
from agentcell.notebook.data.paths import leads_anywhere, value_at
from agentcell.notebook.replay.recordings import WORDING
from agentcell.notebook.sandbox.loans import is_mentioned, mention_mark
from agentcell.notebook.sandbox.pool import DEFAULT_SECONDS, default_memory
from agentcell.notebook.sandbox.sandbox import SandboxPlan
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.tools.kernel_tools import cards, kernel_tools, user_tools
from agentcell.notebook.tools.query_tools import QUERY_SECONDS, Queries
from agentcell.notebook.tools.step_context import StepContext
from agentcell.notebook.tools.try_python import ThreadSandbox
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.workcell.sandbox.boundary import choose_boundary
from agentcell.workcell.workspace import choose_workspace

if TYPE_CHECKING:
    from agentcell.notebook.turns.request import CellRequest


class TurnTools:
    """The maker of a request's toolboxes. One that is replayed and then asked again has two."""

    def __init__(self, session: NotebookSession, request: "CellRequest", handle: RunHandle) -> None:
        self._session, self._request, self._handle = session, request, handle
        arguments, pool = request.arguments, session.sandboxes
        store = resolve.store_of(resolve.given_agent(session, arguments.agent))
        self._key = thread = session.queue_key(store, arguments.fork or arguments.thread)
        if arguments.background:  # It must not hold up the thread's turns, nor change their variables.
            self._key = object()
            handle.on_close.append(partial(pool.discard, self._key))
        elif arguments.new:
            pool.discard(thread)
        self._mentioned = {} if arguments.new else dict(pool.mentions(thread))
        self._has_begun = False
        self._offered: ThreadSandbox | None = None

    def toolbox(
        self,
        agent: AgentConfig | None,
        *,
        live: bool,
        tries: bool = True,
        wording: int = WORDING,
        withholds: bool = False,
    ) -> Toolbox:
        """Make a toolbox, once the request's inputs have been noted.

        Args:
            agent: Whose tools and boundary it has.
            live: Whether a model calls it. A replay sees to its own reviews.
            tries: Whether it has `try_python`, if there is a boundary for that.
            wording: The version of the words for a step's displays.
            withholds: Whether a recording has a result that was not shared.
        """
        session, request, handle = self._session, self._request, self._handle
        hold, sandbox = request.review or withholds, self._sandbox(agent, live=live, is_wanted=tries)
        context = StepContext(
            variables=request.variables,
            executor=handle.executor,
            capture=partial(handle.capture, session.kernel.shell, wording=wording, hold=hold),
            history=session.undo_history,
            undoable=request.undoable,
            is_live=live,
            is_held=hold,
            tells_changes=wording > 1,
            after_step=self._after_step,
        )
        is_known = partial(is_mentioned, mentioned=self._mentioned, versions=session.versions)
        seconds = session.setting("query_timeout") or QUERY_SECONDS
        queries = Queries(request.variables, handle.executor, is_known, seconds)
        ours = kernel_tools(session.kernel, handle.page, context, queries, sandbox)
        sessions = [
            ours,
            user_tools(request.functions, handle.executor),
            *(agent.toolbox.sessions if agent else ()),
        ]
        names = {name for each in sessions for name in each.manifests} - {"ask_user"}
        return Toolbox(
            *sessions,
            reviewed=names if request.review and live else (),
            cards=cards(handle.page, queries),
            after_call=partial(self._after_call, ours.manifests),
        )

    def follow_boundary(self, agent: AgentConfig) -> None:
        """Let the sandbox see what the person has just opened."""
        if self._offered and (plan := self._plan(agent)):
            self._offered.plan = plan

    def _note_known(self, names: Iterable[str]) -> None:
        """Note the values that the agent has been given or has written. It may copy and query those."""
        session, request = self._session, self._request
        marks = {
            name: mention_mark(name, value_at(name, session.namespace), session.versions)
            for name in names
            if leads_anywhere(name, session.namespace)
        }
        self._mentioned.update(marks)
        if not (request.review or request.arguments.is_aside):
            session.sandboxes.mentions(self._key).update(marks)

    def _after_step(self, written: Iterable[str]) -> None:
        """Follow code that has run in the kernel."""
        self._note_known(written)
        self._session.sandboxes.renew(self._key, is_new_turn=False)

    def _after_call(self, ours: Collection[str], name: str) -> None:
        if name not in ours:  # A tool of the user's may change anything.
            self._session.versions.forget()
            self._session.sandboxes.renew(self._key, is_new_turn=False)

    def _sandbox(self, agent: AgentConfig | None, *, live: bool, is_wanted: bool) -> ThreadSandbox | None:
        """The thread's sandbox. It starts now if a step is likely to need it."""
        session, variables, pool = self._session, self._request.variables, self._session.sandboxes
        self._note_known(variables.mentioned)
        if not self._has_begun:
            self._has_begun = True
            pool.renew(self._key, is_new_turn=True)
        if not (is_wanted and (plan := self._plan(agent))):
            return None
        seconds = session.setting("try_timeout") or DEFAULT_SECONDS
        self._offered = sandbox = ThreadSandbox(pool, self._key, plan, seconds, self._mentioned)
        has_data = any(map(data.is_data, variables.listed().values()))
        if not live or (has_data and not self._request.arguments.background):
            held = sandbox.get().loans.take_recent()
            if held and live and not self._request.is_chat:  # The cell would only wait for the model.
                self._handle.executor.submit(list, map(session.versions.of, held))
        return sandbox

    def _plan(self, agent: AgentConfig | None) -> SandboxPlan | None:
        given = self._session.setting("try_memory")
        store = getattr(resolve.store_of(agent), "path", None)
        with suppress(SetupError):  # A provider would fail on the same boundary, and say why.
            plan = SandboxPlan(
                choose_boundary(resolve.boundary_in(self._request.workspace, self._session, agent)),
                choose_workspace(self._request.workspace),
                (store,) if store else (),
                default_memory() if given is None else given,
            )
            return plan if plan.is_possible and plan.memory else None
        return None
