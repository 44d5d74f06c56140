"""The tool that runs any code with no approval, because it runs on copies in a sandbox."""
# ruff: noqa: D417 - The model reads these docstrings, and `env` is not one of its arguments.

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import anyio

from agentcell.notebook import data
from agentcell.notebook.data.sizes import describe_size
from agentcell.notebook.sandbox.displays import inert_display
from agentcell.notebook.sandbox.loans import Order
from agentcell.notebook.sandbox.pool import SandboxPool
from agentcell.notebook.sandbox.sandbox import EndedError, Message, Sandbox, SandboxPlan
from agentcell.notebook.steps.capture import ENDED, Capture
from agentcell.notebook.tools.step_context import Code, StepContext, on_main_thread
from agentcell.notebook.tracing.files import path_of
from agentcell.notebook.tracing.names import StepNames, step_names
from agentcell.notebook.tracing.traces import Trace
from agentcell.toolsy import Chunk, RunEnv, tool

T = TypeVar("T")

_LOST = "[The sandbox has been restarted, so the variables of earlier try_python steps are gone.]\n"
_RENEWED = "[{} is a fresh copy of the user's variable. What earlier steps did to its copy is gone.]\n"
_FROM_FILE = "[{} is imported from its file here. Whatever was set in it in the kernel is not there.]\n"
_MEMORY = "[try_python may use {}. Delete variables, or try a sample.]\n"
_READ_ONLY = "[try_python cannot write to the workspace. For a file that should stay, use run_python.]\n"
_NO_NETWORK = "[try_python has no network. Use run_python for that.]\n"
_NOT_SEEN = "[try_python sees only the workspace, and not `~`. A file elsewhere needs run_python.]\n"
_NOT_SHOWN = (
    "[A chart is not shown here, since it could not be made a picture. That needs `agentcell[charts]`, and "
    "for Plotly a Chrome. With run_python it shows as it is.]\n"
)
_ADVICE = {
    r"FileNotFoundError|No such file|No files found|unable to open database file": _NOT_SEEN,
    r"Read-only file system": _READ_ONLY,
    r"Network is unreachable|name resolution|Name or service not known|Connection refused": _NO_NETWORK,
}


@dataclass
class ThreadSandbox:
    """A turn's way to the sandbox of its thread, with the limit of `seconds` for a step."""

    pool: SandboxPool
    key: Hashable
    plan: SandboxPlan
    seconds: float
    mentioned: dict[str, str]
    """The `mention_mark` of each variable that the agent knows."""

    def get(self) -> Sandbox:
        return self.pool.get(self.key, self.plan)


@tool(read_only=True)
async def try_python(code: Code, env: RunEnv) -> AsyncIterator[Chunk]:
    """Run Python on copies of the user's data, with no approval. Use it to look, compute, plot and model.

    The code gets a copy of each table, array or chart that it names, of containers of those, of the modules
    that the user has imported, and of what they have mentioned. It can read the workspace's files, and any
    others look missing. It has no network, and can change nothing of the user's. They see its output.

    Variables that you make last for the conversation, but the user does not have them. Changes to a copy last
    until this turn ends or you call run_python.

    You get what it prints, the value of its last line, its errors, and its charts as images.

    Args:
        code: The code. Begin it with a short comment that says what it does.
    """
    context, own = env.require(StepContext), env.require(ThreadSandbox)
    async with context.one_at_a_time, (sandbox := own.get()).lock:
        try:
            step = await on_main_thread(context.executor, _Step, env.call.id, code, context, own, sandbox)
            chunks = await step.run()
        finally:
            sandbox.loans.clear_folder()
    for chunk in chunks:
        yield chunk


class _Step:
    """One call. It is made on the main thread, which it needs only to copy the variables."""

    def __init__(
        self, id: str, code: str, context: StepContext, own: ThreadSandbox, sandbox: Sandbox
    ) -> None:
        self._id, self._code, self._context, self._own, self._sandbox = id, code, context, own, sandbox
        self._tracer = tracer = context.variables.tracer
        self._names = step_names(tracer.as_python(code)) or StepNames("")
        self._order: Order = sandbox.loans.order(self._names, own.mentioned)
        self._inputs = tracer.inputs(name for name in self._order.loans if tracer.is_users(name))
        self._modules = [x for x in self._inputs if isinstance(context.variables.namespace[x], ModuleType)]
        self._capture: Capture = context.capture(id)
        self._error = ""
        # Begun here, so that the kernel takes what it sends for the output of the running cell.
        self._thread = ThreadPoolExecutor(1, "agentcell-step")
        self._thread.submit(int)

    async def run(self) -> list[Chunk]:
        capture, showing = self._capture, ExitStack()
        showing.enter_context(capture.showing())
        try:
            try:
                done = await self._exchange()
            except EndedError as error:
                self._own.pool.get(self._own.key, self._own.plan)  # The next one starts ahead of need.
                self._own.pool.has_lost(self._own.key)
                await self._call(capture.fail, f"{error}\n", ENDED)
            else:
                await self._call(self._conclude, done)
        finally:
            with anyio.CancelScope(shield=True):
                await self._call(showing.close)
                chunks = await self._call(lambda: capture.chunks(lambda: None, draw=False))
            self._thread.shutdown(wait=False)
        return chunks

    async def _exchange(self) -> Message | None:
        order, own = self._order, self._own
        if own.pool.has_lost(own.key):
            self._capture.tell(_LOST)
        for name in self._modules:
            self._capture.tell(_FROM_FILE.format(name))
        self._context.undoable.after_undo = partial(own.pool.restart, own.key)  # Its variables go with it.
        request = {
            "code": self._code,
            "folder": str(self._tracer.folder),
            "loans": order.loans,
            "withdrawn": order.withdrawn,
            "random": self._tracer.recorded.get(self._id, Trace()).random,
        }
        self._sandbox.loans.note_sent(order, self._names)
        return await self._sandbox.run(request, lambda message: self._call(self._show, message), own.seconds)

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run on the step's thread: showing an output may block, and sanitising it takes time."""
        job = self._thread.submit(function, *arguments)
        with anyio.CancelScope(shield=True):
            await asyncio.wrap_future(job)
        return job.result()

    def _show(self, message: Message) -> None:
        capture = self._capture
        match message.kind:
            case "stdout" | "stderr":
                capture.write(message.kind, message.text)
            case "begun":
                for name in filter(self._order.loans.get, message.renewed):
                    capture.tell(_RENEWED.format(name))
            case "note":
                capture.tell(message.text)
            case "undrawn":
                capture.tell(message.text, data.UNDRAWN)
                capture.write("stderr", _NOT_SHOWN)
            case "error":
                capture.fail(message.text)
                self._error = message.text
            case "clear":
                capture.clear(message.wait)
            case "display" | "update" if message.text or message.kind == "display":
                named = {"display_id": f"{self._id}-{message.text[:100]!a}"} if message.text else None
                capture.publish(inert_display(message.data), transient=named, update=message.kind == "update")

    def _conclude(self, done: Message | None) -> None:
        """Explain its error, and note what it read. One that was stopped has no last message."""
        order, tracer = self._order, self._tracer
        unread = {name: text for name, text in done.errors.items() if name in order.loans} if done else {}
        self._sandbox.loans.forget(unread)
        reasons = order.refusals | {
            name: f"{name} could not be read: {x[:300]}" for name, x in unread.items()
        }
        message = re.sub(r"(?m)^  .*\n", "", self._error)  # Without the lines of code.
        for name in reasons.keys() & set(re.findall(r"\w+", message)):
            self._capture.fail(f"{reasons[name]}\n")
        if re.search("MemoryError|Cannot allocate", " ".join([message, *unread.values()])):
            self._capture.tell(_MEMORY.format(describe_size(self._own.plan.memory)))
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, message):
                self._capture.tell(advice)
        if done:
            files = done.trace.files.items()
            trace = Trace(
                variables=self._inputs | dict.fromkeys(order.earlier, data.UNKNOWN),
                files={
                    name: x[:100] for name, x in files if self._own.plan.shows(path_of(name, tracer.folder))
                },
                random=done.trace.random,
                charts=done.trace.charts,
                wrote=any(self._own.plan.shows(path_of(name, tracer.folder)) for name in done.written),
                copies=[name for name in order.loans if tracer.is_users(name)],
            )
            tracer.note_trace(self._id, trace)
