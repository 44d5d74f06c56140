"""The displays of a `Stream`, a `Result` and a `Thread`."""

from IPython.core.getipython import get_ipython
from IPython.display import display

from agentcell.agents.agent import Thread, config_of
from agentcell.agents.result import Result
from agentcell.agents.run.provider_run import ProviderRun
from agentcell.agents.stream import Stream, run_of
from agentcell.agents.transcript import Transcript
from agentcell.notebook.magics import session_of
from agentcell.notebook.views import saved, thread_tree


def show(value: Stream | Result | Thread) -> None:
    if isinstance(value, Thread):
        store = config_of(value).store
        assert store is not None
        display(thread_tree.bundle(store, value.name), raw=True)
    elif isinstance(value, Result):
        display(_ended(value.transcript), raw=True)
    elif (run := run_of(value)).has_finished:
        display(_ended(Transcript(value)), raw=True)
    elif (session := session_of(get_ipython())).kernel.has_front_end:
        position = run.position if isinstance(run, ProviderRun) else None
        threads = [session.queue_key(position.store, position.thread)] if position else []
        session.controller.show(value, session.page, *threads)
    else:  # Nobody could click, so the run's requests are left to whoever reads the stream.
        handle = display({"text/plain": repr(value)}, raw=True, display_id=True)
        run.ended().add_done_callback(lambda _: handle.update(_ended(Transcript(run.log.events)), raw=True))


def _ended(transcript: Transcript) -> dict[str, str]:
    return saved.bundle(transcript, transcript.finished.error if transcript.finished else "")
