"""The choice between page order and the cursor."""

from pathlib import Path

from agentcell.notebook.conversation.cursor_place import CursorPlace
from agentcell.notebook.conversation.page_place import PagePlace
from agentcell.notebook.conversation.page_threads import PageThreads
from agentcell.notebook.conversation.place import Place
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.request import CellRequest
from agentcell.threads.store import ThreadStore


def place_of(
    session: NotebookSession, request: CellRequest, page: NotebookPage, store: ThreadStore | None
) -> Place:
    """By page order if the page has the request's cell."""
    if page.shows(request.cell.id):
        return PagePlace(session, request, page, session.store(store))
    return CursorPlace(session, request, session.tracker(store, request.arguments.thread))


def page_threads(session: NotebookSession, page: NotebookPage, store: ThreadStore | None) -> PageThreads:
    """The threads of a greeted page, for a reader that asks nothing."""
    options = resolve.rank_options(session, Arguments("none"), resolve.given_agent(session, None))
    return PageThreads(session, page, session.store(store), Path(options.workspace).resolve())


def own_thread(session: NotebookSession, page: NotebookPage) -> str:
    """The name of a greeted page's own thread, which then agrees with the page, unless it was forgotten."""
    if not page.view:
        return session.tracker(None, None).thread
    threads = page_threads(session, page, None)
    if threads.store.head(threads.name(None)):
        threads.settle()
    return threads.name(None)
