"""The request of one cell or chat prompt, with every name in it looked up. Making one starts nothing."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from agentcell._text import cut_middle
from agentcell.agents.inputs.output_type import OutputType
from agentcell.agents.inputs.prompts import Attachment
from agentcell.driver import Part
from agentcell.errors import UsageError
from agentcell.notebook.data import Snapshot, is_data
from agentcell.notebook.data.paths import leads_anywhere
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.lab_bridge import PageCell
from agentcell.notebook.kernel.main_thread import on_main_thread
from agentcell.notebook.replay.recordings import Origin, make_key, make_tag, origin_of
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.tools.variables import ERROR, Variables
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.context import Note
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.turn_tools import TurnTools
from agentcell.notebook.undo.undone import UndoneRecord
from agentcell.threads.store import ThreadStore, Turn
from agentcell.toolsy import ToolError

MAX_MENTIONS = 50
_REPLACES_TABLE = (
    "-o {0} will replace the data in {0} with the answer's text, which Undo cannot take back. "
    "To have the agent change it, leave -o out."
)
_MAX_ERROR_CHARACTERS = 20_000


class CellRequest:
    """A prompt with its inputs and its key.

    Attributes:
        cell: The call of the magic that asks it, if one does.
        key: A hash of what it asks.
        keys: That, and then the key that version 1 gave it, if that is another.
        tags: What its recording is found by in a store: each of its keys, with the workspace.
        undoable: What its steps change.
        is_chat: Whether a chat sent it.
        is_attended: Whether a person can answer.
        has_nothing_to_fix: Whether it is a `--fix` with no error to attach.
        is_above_sound: Whether it is a `--fix` under a code cell that the page shows as not failed.
    """

    def __init__(
        self,
        session: NotebookSession,
        arguments: Arguments,
        handle: RunHandle,
        cell: CellRef,
        *,
        is_chat: bool = False,
    ) -> None:
        kernel = session.kernel
        self.arguments = arguments
        self.cell = cell
        self.is_chat = is_chat
        self.is_attended = handle.attended
        self.prompt = arguments.text
        session.versions.forget()  # The cell's own code may have run since its last call.
        self.variables = Variables(kernel.shell, self.prompt, session.versions)
        self.undoable = session.undo_history.begin(self.prompt, handle.page)
        handle.on_close.append(partial(session.undo_history.end, self.undoable))
        self.type = resolve.evaluate("--type", arguments.type, kernel.shell) if arguments.type else None
        self.output = OutputType(self.type) if arguments.type else None
        self.replay: str = (
            (handle.page.view and handle.page.view.replay)
            or arguments.replay
            or session.setting("replay")
            or "auto"
        )
        self._session = session
        self._handle = handle
        self.functions = resolve.find_functions(arguments.tools, session.namespace)
        self.review = (arguments.share or session.setting("share")) == "review"
        above = self._cell_above() if arguments.fix else None
        error = _error_of(above) or kernel.last_error if arguments.fix else ""
        self._error = cut_middle(error, _MAX_ERROR_CHARACTERS)
        self.has_nothing_to_fix = arguments.fix and not error
        self.is_above_sound = above is not None and above.kind == "code" and not above.failed
        if error:
            self.variables.digests[ERROR] = _error_digest(error)
        if len(self.variables.mentioned) > MAX_MENTIONS:
            raise UsageError(
                f"The prompt mentions over {MAX_MENTIONS} variables. Let the agent look them up."
            )
        agent = resolve.given_agent(session, arguments.agent)
        effort = resolve.rank_options(session, arguments, agent).effort
        key = partial(
            make_key,
            prompt=self.prompt,
            schema=self.output and self.output.object_schema,
            tools=sorted(arguments.tools),
            agent=arguments.agent and resolve.identity(arguments.agent, session.namespace),
            model=arguments.model,
            thread=[arguments.thread, arguments.fork, arguments.new, arguments.is_aside],
            **({"effort": effort} if effort else {}),  # Recordings made without one keep their keys.
        )
        self.key = key(error="", fix=True) if arguments.fix else key(error="")
        self.keys = (self.key, key(error=self._error)) if error else (self.key,)
        self.workspace = Path(resolve.rank_options(session, arguments, agent).workspace).resolve()
        self.tags = [make_tag(self.workspace, each) for each in self.keys]

    @property
    def may_ask(self) -> bool:
        """Whether its replay mode lets it start a provider."""
        return self.replay not in ("only", "code")

    @cached_property
    def tools(self) -> TurnTools:
        return TurnTools(self._session, self, self._handle)

    @property
    def findings(self) -> dict[str, object]:
        """The fields of its turn's `Origin` that say what it read and made. They grow while it runs."""
        return {"digests": self.variables.digests, "traces": self.variables.tracer.traces}

    def stored(self, store: ThreadStore) -> list[tuple[Turn, Origin]]:
        """The clean turns in a store that have asked the same in this workspace, oldest first."""
        tagged = (turn for tag in reversed(self.tags) for turn in store.tagged(tag) if not turn.error)
        return [(turn, origin) for turn in tagged if (origin := origin_of(turn))]

    def stale(self, origins: Iterable[str]) -> Iterator[str]:
        """What the agent must know of those turns before it whose answers a replay has marked as stale."""
        known = self._session.stale
        for why in dict.fromkeys(known[origin] for origin in origins if origin in known):
            yield f"An earlier answer is stale, so do not rely on its figures: {why}."

    def undone(self, follows: Iterable[str], unfinished: Iterable[str]) -> Iterator[str]:
        """What the agent must know of those turns before it that were undone."""
        return self._session.undo_history.news(self.undoable.origin, follows, unfinished)

    def context(self, origin: str, follows: str | None) -> Note:
        """The note for the turn that answers it, after the one that it follows."""
        note = self._session.context.begin(origin, follows, self.variables.listed())

        def note_end() -> None:  # Or the next note would tell the agent of its own changes.
            if on_main_thread():
                note.now.variables = Snapshot(self.variables.listed())

        self._handle.on_close.append(note_end)
        return note

    def name_turn(self, origin: str, store: ThreadStore, thread: str) -> None:
        """Say which turn answers it, so that an Undo is kept with that one."""
        record = UndoneRecord(origin, self.prompt, store, thread, self._handle.page, self._handle.pieces)
        self.undoable.origin, self.undoable.journal.on_undone = origin, record.write

    def notices(self) -> list[str]:
        """What the person should know of the cell's own words, while there is time to stop it."""
        name = self.arguments.output
        replaces_table = name and not self.output and is_data(self._session.namespace.get(name))
        return [*self.variables.notices(), *[_REPLACES_TABLE.format(name)] * bool(replaces_table)]

    def note_inputs(self) -> None:
        """Take the versions of what it mentions, and of the functions that it offers as tools."""
        functions = (name.partition(".")[0] for name in self.arguments.tools)
        self.variables.note_inputs([*self.variables.mentioned, *functions])

    def attachments(self, more: Iterable[str] = ()) -> list[Attachment]:
        """What goes with the prompt: its mentions, those of `more` that are variables, and the error."""
        if self.has_nothing_to_fix:
            raise UsageError(
                "--fix has nothing to attach: no cell has raised an error. Run the failing cell first."
            )
        names = [*self.variables.mentioned, *(x for x in more if leads_anywhere(x, self.variables.namespace))]
        self.note_inputs()
        attached = {f"@{name}": self.variables.describe(name) for name in dict.fromkeys(names)}
        if self._error:
            attached["the last error"] = (Part(self._error),)
        return [Attachment(parts, name if self.review else "") for name, parts in attached.items()]

    def _cell_above(self) -> PageCell | None:
        with suppress(ToolError):
            for above, cell in pairwise(self._handle.page.cells()):
                if cell.id == self.cell.id:
                    return above
        return None


def _error_of(cell: PageCell | None) -> str:
    """The error that a cell shows, which need not be the kernel's latest."""
    if not (cell and cell.failed):
        return ""
    return f"The cell, with the id {cell.id}:\n{cell.source}\n\nIts error:\n{cell.output}"


def _error_digest(error: str) -> str:
    """A hash of the failed code and the error's last line. Ids and tracebacks differ between equal runs."""
    cell, _, report = error.partition("\n")[2].partition("\n\nIts error:\n")
    last_line = report.strip().rpartition("\n")[2]
    return make_key(code=cell.strip(), error=re.sub(r"0x[0-9a-fA-F]{6,}", "", last_line))[:16]
