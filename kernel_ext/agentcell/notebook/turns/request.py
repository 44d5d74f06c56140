"""The request of one cell or chat prompt, with every name in it looked up. Making one starts nothing."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from agentcell._text import cut_middle, encodable
from agentcell.agents.inputs.output_type import OutputType
from agentcell.agents.inputs.prompts import Attachment
from agentcell.agents.run.config import AgentConfig
from agentcell.agents.toolbox import Toolbox
from agentcell.driver import Part
from agentcell.errors import UsageError
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.replay.recordings import WORDING, make_key, make_tag
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.tools.kernel_tools import Captures, cards, kernel_tools, user_tools
from agentcell.notebook.tools.variables import Variables
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.handle import RunHandle
from agentcell.toolsy import ToolError

MAX_MENTIONS = 50
_MAX_ERROR_CHARACTERS = 20_000
_FIX = "Find the cause of this error, and correct the cell."


class CellRequest:
    """A prompt with its inputs and its key. `cell` is the call of the magic that asks it, if one does."""

    def __init__(
        self, session: NotebookSession, arguments: Arguments, handle: RunHandle, cell: CellRef
    ) -> None:
        kernel = session.kernel
        self.arguments = arguments
        self.cell = cell
        self.prompt = encodable(arguments.prompt if arguments.prompt.strip() else _FIX)
        self.variables = Variables(kernel.shell, self.prompt)
        self.type = resolve.evaluate("--type", arguments.type, kernel.shell) if arguments.type else None
        self.output = OutputType(self.type) if arguments.type else None
        self.replay: str = arguments.replay or session.setting("replay") or "auto"
        self._session = session
        self._handle = handle
        self.functions = resolve.find_functions(arguments.tools, session.namespace)
        self.review = (arguments.share or session.setting("share")) == "review"
        self._error = cut_middle(self._last_error(), _MAX_ERROR_CHARACTERS) if arguments.fix else ""
        if arguments.fix and not self._error:
            raise UsageError(
                "--fix has nothing to attach: no cell has raised an error. Run the failing cell first."
            )
        if len(self.variables.mentioned) > MAX_MENTIONS:
            raise UsageError(
                f"The prompt mentions over {MAX_MENTIONS} variables. Let the agent look them up."
            )
        agent = resolve.given_agent(session, arguments.agent)
        effort = resolve.rank_options(session, arguments, agent).effort
        self.key = make_key(
            prompt=self.prompt,
            schema=self.output and self.output.object_schema,
            tools=sorted(arguments.tools),
            agent=arguments.agent and resolve.identity(arguments.agent, session.namespace),
            model=arguments.model,
            thread=[arguments.thread, arguments.fork, arguments.new, arguments.is_aside],
            error=self._error,
            **({"effort": effort} if effort else {}),  # Recordings made without one keep their keys.
        )

    @property
    def findings(self) -> dict[str, object]:
        """The fields of its turn's `Origin` that say what it read and made. They grow while it runs."""
        return {"digests": self.variables.digests}

    def tag(self, agent: AgentConfig | None) -> str:
        """What its recording is found by in a store: its key, and the workspace."""
        workspace = resolve.rank_options(self._session, self.arguments, agent).workspace
        return make_tag(Path(workspace).resolve(), self.key)

    def toolbox(
        self, agent: AgentConfig | None, *, live: bool, wording: int = WORDING, withholds: bool = False
    ) -> Toolbox:
        """The kernel's tools, the cell's and the Agent's.

        A replay sees to its own reviews. It `withholds` if its recording has a result that was not shared.
        """
        page, executor = self._handle.page, self._handle.executor
        shell, hold = self._session.kernel.shell, self.review or withholds
        captures = Captures(partial(self._handle.capture, shell, wording=wording, hold=hold))
        sessions = [
            kernel_tools(self._session.kernel, page, self.variables, executor, captures),
            user_tools(self.functions, executor),
            *(agent.toolbox.sessions if agent else ()),
        ]
        names = {name for session in sessions for name in session.manifests} - {"ask_user"}
        return Toolbox(*sessions, reviewed=names if self.review and live else (), cards=cards(page))

    def attachments(self, more: Iterable[str] = ()) -> list[Attachment]:
        """What goes with the prompt: its mentions, those of `more` that are variables, and the error."""
        names = [*self.variables.mentioned, *(name for name in more if name in self.variables.namespace)]
        attached = {f"@{name}": self.variables.describe(name) for name in dict.fromkeys(names)}
        if self._error:
            attached["the last error"] = (Part(self._error),)
        return [Attachment(parts, name if self.review else "") for name, parts in attached.items()]

    def _last_error(self) -> str:
        """The error that the cell above shows, which need not be the kernel's latest."""
        with suppress(ToolError):
            for above, cell in pairwise(self._handle.page.cells()):
                if cell.id == self.cell.id and above.failed:
                    return f"The cell, with the id {above.id}:\n{above.source}\n\nIts error:\n{above.output}"
        return self._session.kernel.last_error
