"""A run's output as a sequence: a piece of its view, a step's own outputs, the next piece, and so on."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentcell.agents.grants import Grant
from agentcell.agents.transcript import Entry, Step, Transcript
from agentcell.driver import Event
from agentcell.notebook.replay.recordings import METADATA_KEY
from agentcell.notebook.steps.areas import OutputArea
from agentcell.notebook.views import saved
from agentcell.notebook.views.cell_output import CellOutput
from agentcell.notebook.views.html import CHANGE_REPORT
from agentcell.notebook.views.marks import Mark

PIECE_MARK = "agentcell_piece"
"""The key in a piece's metadata that names the run's widget, for as long as the run goes on."""


def split(transcript: Transcript, cuts: Sequence[str]) -> list[list[int]]:
    """The positions of the entries above each cut, which is the id of a step that has outputs under it.

    A step that is still open stays below all cuts, since its card needs the widget, which stands last.
    """
    steps = {entry.call.id: at for at, entry in enumerate(transcript) if isinstance(entry, Step)}
    cut_steps = {steps[id] for id in cuts if id in steps}
    pieces, left = [], list(range(len(transcript)))

    def may_stand_above(at: int) -> bool:
        is_open = isinstance(entry := transcript[at], Step) and not (entry.result or transcript.finished)
        return not (is_open or at in cut_steps)

    for end in (steps.get(id, -1) for id in cuts):
        pieces.append([at for at in left if at == end or (at < end and may_stand_above(at))])
        taken = set(pieces[-1])
        left = [at for at in left if at not in taken]
    return pieces


class Pieces:
    """The outputs of a run in its cell or chat. All but the last are static. It is safe from any thread.

    Attributes:
        area: Gives the area that takes them. It is asked anew for each step, which may have other streams.
        last: The one that holds the widget, and in the end the rest of the run and its recording.
        cuts: The ids of the steps whose own outputs stand between the pieces.
    """

    def __init__(self, area: Callable[[], OutputArea]) -> None:
        self.last = CellOutput(area())
        self.cuts: tuple[str, ...] = ()
        self.area = area
        self._above: list[CellOutput] = []
        self._drawn: list[list[int] | None] = []
        self._mark: dict[str, str] = {}
        self._events: Sequence[Event] = ()
        self._taken = 0
        self._transcript = Transcript()
        self._ending: tuple[str, Sequence[Grant], Mapping[str, Any]] | None = None
        self._lock = threading.Lock()

    def follow(self, events: Sequence[Event]) -> None:
        """Draw this growing list of events from now on, in place of an earlier run's."""
        with self._lock:
            self._events, self._taken, self._transcript = events, 0, Transcript()

    def cut(self, call_id: str, widget: str | None) -> None:
        """End a piece after that step, and begin the next with the widget, if there is one."""
        with self._lock:
            self.cuts += (call_id,)
            self._above.append(self.last)
            self._drawn.append(None)
            self._mark = {PIECE_MARK: widget} if widget else {}
            self.last = CellOutput(self.area())
        self.redraw()
        if widget:
            self.last.show_widget(widget)

    def redraw(self) -> None:
        """Draw again the static pieces that new events have changed."""
        with self._lock:
            touched = self._catch_up() if self.cuts else set()
            for number, positions in enumerate(split(self._transcript, self.cuts) if self.cuts else ()):
                if positions and (positions != self._drawn[number] or not touched.isdisjoint(positions)):
                    self._drawn[number] = positions
                    self._above[number].show(saved.bundle(self._piece(number, positions)), self._mark)

    def finish(self, error: str, grants: Sequence[Grant], metadata: Mapping[str, Any]) -> None:
        """Draw all pieces for good."""
        with self._lock:
            self._ending = error, grants, metadata
            self._catch_up()
            above = split(self._transcript, self.cuts)
            rest = sorted(set(range(len(self._transcript))).difference(*above))
            for number, positions in enumerate(above):
                if number == 0 or positions != self._drawn[number] or self._mark:
                    self._above[number].show(saved.bundle(self._piece(number, positions), grants=grants), {})
            self.last.show(saved.bundle(self._piece(len(above), rest), error, grants), metadata)

    def mark_undone(self, mark: Mark) -> None:
        """Add a notice to a run that has ended, and say in its recording that its steps are not to run."""
        if self._ending:
            error, grants, metadata = self._ending
            if recording := metadata.get(METADATA_KEY):
                metadata = {**metadata, METADATA_KEY: {**recording, "undone": True}}
            self._transcript.add(mark)
            self.finish(error, grants, metadata)

    def _catch_up(self) -> set[int | None]:
        new = self._events[self._taken :]
        self._taken += len(new)
        return set(map(self._transcript.add, new))

    def _piece(self, number: int, positions: Sequence[int]) -> saved.Piece:
        entries = [self._without_outputs(self._transcript[at]) for at in positions]
        return saved.Piece(self._transcript, entries, is_first=number == 0, is_last=number == len(self.cuts))

    def _without_outputs(self, entry: Entry) -> Entry:
        if isinstance(entry, Step) and entry.result and entry.call.id in self.cuts:
            report = tuple(part for part in entry.result.parts if part.mime == CHANGE_REPORT)
            return replace(entry, result=replace(entry.result, parts=report))
        return entry
