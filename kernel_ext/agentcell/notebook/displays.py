"""How a `Stream`, a `Result` and a `Thread` show under `display`."""

from IPython.core.getipython import get_ipython
from IPython.display import display

from agentcell.agents.agent import Thread, whereabouts
from agentcell.agents.result import Result
from agentcell.agents.stream import Stream, run_of
from agentcell.agents.transcript import Transcript
from agentcell.notebook.kernel.main_thread import MainThread
from agentcell.notebook.magics import session_of
from agentcell.notebook.views import saved, thread_tree
from agentcell.notebook.views.cell_output import CellOutput


def show(value: Stream | Result | Thread) -> None:
    if isinstance(value, Thread):
        display(thread_tree.bundle(whereabouts(value).position.store, value.name), raw=True)
    elif isinstance(value, Result):
        display(_ended(value.transcript), raw=True)
    elif value.done:
        display(_ended(Transcript(value)), raw=True)
    elif (session := session_of(get_ipython())).kernel.has_front_end:
        CellOutput(session, MainThread()).watch(value)
    else:  # Nobody could click, so the run's requests are left to whoever reads the stream.
        run, handle = run_of(value), display({"text/plain": repr(value)}, raw=True, display_id=True)
        run.ended().add_done_callback(lambda _: handle.update(_ended(Transcript(run.log.events)), raw=True))


def _ended(transcript: Transcript) -> dict[str, str]:
    return saved.bundle(transcript, transcript.finished.error if transcript.finished else "")
