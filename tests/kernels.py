"""A real kernel, and a client that speaks to it as JupyterLab does."""

import os
import re
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from jupyter_client import BlockingKernelClient, write_connection_file

from kernel_process import KernelProcess
from support import missing

WIDGET = "application/vnd.jupyter.widget-view+json"
_CONTEXT_CARD = re.compile(r'context with the model" data-request="(\w+)"')


def kernel_environment(ipykernel):
    """What makes a kernel run on that line of ipykernel, 6 or 7, or on the versions that "colab" pins."""
    if ipykernel == 7:
        return {}
    folder = Path(sys.prefix) / f"ipykernel-{ipykernel}"
    if not folder.exists():
        missing(folder.name, "run `make test`, which installs it")
    return {"PYTHONPATH": str(folder)}


@dataclass
class Widget:
    """The live view of a run."""

    kernel: "Kernel"
    comm: str | None = None
    batches: list = field(default_factory=list)
    blocks: dict = field(default_factory=dict)
    closed: bool = False

    @property
    def live(self):
        """Its HTML."""
        return "".join(self.blocks.values())

    @property
    def card(self):
        """The id of the request that it shows, if it shows one."""
        live = _CONTEXT_CARD.sub("", self.live) if self.kernel.shares_context else self.live
        return (found := re.search(r'data-request="(\w+)"', live)) and found[1]

    def see(self, text):
        self.kernel.wait_for(lambda: text in self.live)

    def request(self):
        """Wait for a card, and return the id of its request."""
        return self.kernel.wait_for(lambda: self.card)

    def click(self, action, text=""):
        request = self.request()
        self.send(type="answer", request=request, action=action, text=text)
        self.kernel.wait_for(lambda: request not in self.live or self.closed)

    def send(self, **content):
        self.kernel.send_to(self.comm, content)

    def take(self, batch):
        self.batches.append(batch)
        if batch["whole"]:
            self.blocks = {}
        for patch in batch["patches"]:
            kept = self.blocks.get(patch["key"], "").encode("utf-16-le")[: 2 * patch["keep"]]
            self.blocks[patch["key"]] = kept.decode("utf-16-le") + patch["html"]
        if self.kernel.shares_context and (card := _CONTEXT_CARD.search(self.live)):
            self.send(type="answer", request=card[1], action="allow", text="")


@dataclass
class Cell(Widget):
    """One execution, and what a front end would know of it so far."""

    answers: list = field(default_factory=list)
    reply: dict | None = None
    idle: bool = False
    outputs: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    stdout: str = ""
    sequence: list = field(default_factory=list)
    """Its outputs and the text that it printed, in the order they came."""

    @property
    def status(self):
        return self.reply["status"]

    @property
    def error(self):
        """The error as the user sees it, which is the whole traceback."""
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(self.reply.get("traceback", ())))

    @property
    def text(self):
        """All that it shows, as plain text."""
        texts = (
            each.get("text") or f"\n{each.get('data', {}).get('text/plain', '')}\n" for each in self.sequence
        )
        return "".join(texts).strip("\n")

    @property
    def html(self):
        return "\n".join(output["data"].get("text/html", "") for output in self.outputs)

    @property
    def replayed(self):
        return "· replayed ·" in self.text

    def wait(self):
        self.kernel.wait_for(lambda: self.reply and self.idle)
        return self

    def finished(self):
        """Wait for the saved output of a run that outlasts its cell."""
        self.kernel.wait_for(lambda: self.html and (self.closed or not self.comm))
        return self


@dataclass
class ChatPanel:
    """A `Chat`, as its prompt box knows it."""

    kernel: "Kernel"
    comm: str
    state: dict
    turns: list = field(default_factory=list)
    """The `Widget` of each prompt that it has taken."""
    returned: list = field(default_factory=list)

    @property
    def history(self):
        """The prompts and outputs that stand above its box, as text."""
        (box,) = (comm for comm, panel in self.kernel._chats.items() if panel is self)
        return self.kernel.contents(box)

    def send(self, **content):
        self.kernel.send_to(self.comm, content)

    def say(self, text, provider=""):
        """Send a prompt, and return its widget once the kernel has taken it."""
        taken = len(self.turns)
        self.send(type="send", text=text, provider=provider)
        return self.kernel.wait_for(lambda: self.turns[taken:])[0]

    def wait(self):
        """Until none of its turns runs or waits."""
        self.kernel.wait_for(lambda: all(turn.closed for turn in self.turns) and not self.state["busy"])

    def open(self, **message):
        """Go to another thread."""
        before = self.state["thread"]
        self.send(**message)
        self.kernel.wait_for(lambda: self.state["thread"] != before)


class Kernel:
    """A kernel with its client.

    `widgets=False` is a front end that shows none, and `notebook=None` one that names no file. With `python`
    the kernel starts cold, and with a hash seed of its own. `page` answers in place of the extension.
    """

    def __init__(
        self,
        folder,
        *,
        notebook="analysis.ipynb",
        ipykernel=7,
        widgets=True,
        python=None,
        page=None,
        **variables,
    ):
        self._widgets, self._page = widgets, page
        self.shares_context = True
        """Whether a turn's context is allowed as soon as a review shows it."""
        self._cells = {}
        self._views = defaultdict(list)
        self._chats = {}
        self._composers = {}
        self._shown = {}
        self._displays = defaultdict(list)
        self._states = {}
        # Not TCP: another worker may take a port between its choice and the kernel's start.
        self._sockets = tempfile.mkdtemp()
        file, _ = write_connection_file(
            f"{self._sockets}/kernel.json", ip=f"{self._sockets}/kernel", key=b"made-up", transport="ipc"
        )
        session = {"JPY_SESSION_NAME": str(folder / notebook)} if notebook else {}
        environment = {**os.environ, **kernel_environment(ipykernel), **session, **variables}
        python = python or ("PYTHONPATH" in environment and sys.executable)
        self._process = KernelProcess(file, folder, environment, python)
        self.pid = self._process.pid
        self._client = BlockingKernelClient(connection_file=file)
        self._client.load_connection_file()
        self._client.start_channels(hb=False)
        self._client.kernel_info(reply=True, timeout=120)
        while not self._client.iopub_channel.socket.poll(20):  # Until it has subscribed, outputs are lost.
            self._client.kernel_info(reply=True, timeout=120)

    def start(self, code, id=None, *, answers=(), stdin=True):
        """Queue a cell. `answers` are typed at its prompts."""
        content = {"code": code, "silent": False, "allow_stdin": stdin, "stop_on_error": True}
        cell = Cell(self, answers=list(answers))
        metadata = ({"cellId": id} if id else {}) | ({"deletedCells": []} if self._page else {})
        self._cells[self.send("execute_request", content, metadata)] = cell
        return cell

    def run(self, code, id=None, **options):
        """Run a cell that has to succeed."""
        cell = self.start(code, id, **options).wait()
        assert cell.status == "ok", cell.error
        return cell

    def fail(self, code, id=None, **options):
        """Run a cell that has to fail with one of our own short errors."""
        cell = self.start(code, id, **options).wait()
        assert cell.status == "error", cell.text
        assert len(cell.reply["traceback"]) == 1, cell.error
        return cell

    def chat(self, code="Chat()", id=None):
        """Run a cell that shows a chat."""
        return self.chat_in(self.run(f"from agentcell.notebook import Chat\n{code}", id))

    def chat_in(self, cell):
        return self._chats[cell.outputs[-1]["data"][WIDGET]["model_id"]]

    def type(self, line):
        """Answer the prompt that a cell has open."""
        self._client.input(line)

    def connect(self, cell):
        """Show the widget that is a cell's last output."""
        output = cell.outputs[-1]
        comm = self._shown[output["transient"]["display_id"]] = output["data"][WIDGET]["model_id"]
        if comm != cell.comm:
            cell.comm = comm
            self._views[comm].append(cell)
            cell.send(type="hello")

    def reload(self):
        """Forget all that the widgets have shown, and ask for it again as a new page does."""
        for comm, views in self._views.items():
            if not all(view.closed for view in views):
                for view in views:
                    view.blocks = {}
                self.send_to(comm, {"type": "hello"})

    def value(self, expression):
        return self.run(f"print(repr({expression}))").stdout.strip()

    def contents(self, comm):
        """The HTML and the outputs of a widget and of those inside it."""
        state = self._states.get(comm, {})
        inside = (self.contents(child.removeprefix("IPY_MODEL_")) for child in state.get("children", ()))
        return f"{state.get('value', '')}{state.get('outputs', '')}{''.join(inside)}"

    def complete(self, code):
        """What each completion at the end of the code would make of it."""
        reply = self._client.complete(code, reply=True, timeout=60)["content"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]

    def interrupt(self):
        self._process.interrupt()

    def close(self):
        if Path(self._sockets).exists():
            self._client.stop_channels()
            self._process.kill()
            shutil.rmtree(self._sockets)

    def send(self, kind, content, metadata=None):
        message = self._client.session.msg(kind, content, metadata=metadata)
        self._client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def send_to(self, comm, content):
        self.send("comm_msg", {"comm_id": comm, "data": {"method": "custom", "content": content}})

    def wait_for(self, condition, seconds=120):
        client = self._client
        channels = {c.socket: c for c in (client.iopub_channel, client.shell_channel, client.stdin_channel)}
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, [c.error if c.reply else c.live for c in self._cells.values()]
            for socket in zmq.select(list(channels), [], [], 0.02)[0]:
                self._read(channels[socket].get_msg())
        return value

    def _read(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "comm_msg":
            self._on_comm(content["comm_id"], content["data"])
        elif kind == "comm_open" and content["target_name"] == "agentcell":
            answer = {"page": self._client.session.session, "result": self._page(content["data"])}
            self.send("comm_close", {"comm_id": content["comm_id"], "data": answer})
        elif kind == "comm_open":
            self._on_widget(content["comm_id"], content["data"].get("state", {}))
        elif kind == "comm_close":
            self._composers.pop(content["comm_id"], None)
            for view in self._views.get(content["comm_id"], ()):
                view.closed = True
        elif kind == "update_display_data":
            for output in self._displays[content["transient"]["display_id"]]:
                output.update(content)
            comm = self._shown.pop(content["transient"]["display_id"], None)
            for view in self._views.get(comm, ()):
                view.closed = "agentcell_piece" not in content["metadata"]  # Else it has only moved down.
        elif cell := self._cells.get(message["parent_header"].get("msg_id")):
            self._on_cell(cell, kind, content)

    def _on_cell(self, cell, kind, content):
        if kind == "execute_reply":
            cell.reply = content
        elif kind == "status":
            cell.idle = content["execution_state"] == "idle"
        elif kind == "stream":
            cell.stdout += content["text"]
            cell.sequence.append(content)
        elif kind == "clear_output":
            cell.sequence.append(content)
        elif kind == "input_request":
            cell.prompts.append(content["prompt"])
            if cell.answers:
                self._client.input(cell.answers.pop(0))
        elif kind in ("display_data", "execute_result"):
            cell.outputs.append(output := {"transient": {}, **content})
            cell.sequence.append(output)
            self._displays[output["transient"].get("display_id")].append(output)
            if content["metadata"].get("agentcell_widget") == "run" and self._widgets:
                self.connect(cell)

    def _on_widget(self, comm, state):
        self._states[comm] = state
        last_child = "".join(state.get("children", [])[-1:]).removeprefix("IPY_MODEL_")
        if "providers" in state:
            self._composers[comm] = ChatPanel(self, comm, state)
        elif panel := self._composers.get(last_child):
            self._chats[comm] = panel
        elif panel := self._chats.get(state.get("location", {}).get("holder")):
            panel.turns.append(turn := Widget(self, comm))
            self._views[comm].append(turn)
            turn.send(type="hello")

    def _on_comm(self, comm, data):
        content = data.get("content", {})
        self._states.get(comm, {}).update(data.get("state", {}))
        if panel := self._composers.get(comm):
            panel.returned += [content["text"]] if content.get("type") == "returned" else []
        for view in self._views.get(comm, ()) if "patches" in content else ():
            view.take(content)
