"""The kernel's side of a live view's message box."""

from collections.abc import Callable

from agentcell.driver import Event, RunFinished, UserMessage
from agentcell.errors import UsageError
from agentcell.notebook.views import html, style


class MessageBox:
    """The messages that pages send to one run. The view's lock guards it.

    Attributes:
        send: What gives the run a message, while it takes any.
        receipts: Whether the run accepted each message, by the page's id for it. The page keeps all others.
    """

    def __init__(self) -> None:
        self.send: Callable[[str], None] | None = None
        self.receipts: dict[str, bool] = {}
        self._waiting: list[str] = []

    def submit(self, id: str, text: str) -> None:
        self.receipts[id] = False
        if self.send:
            try:
                self.send(text)
            except UsageError:
                return
            self.receipts[id] = True
            self._waiting.append(text)

    def add(self, event: Event) -> None:
        if isinstance(event, UserMessage):
            del self._waiting[:1]
        elif isinstance(event, RunFinished):
            self.send, self._waiting = None, []

    def waiting_html(self) -> str:
        """The accepted messages that the agent has yet to get."""
        bubbles = "".join(html.entry_html(UserMessage(text)) for text in self._waiting)
        return bubbles and bubbles + style.tag("small", "", "The agent gets this at its next step.")
