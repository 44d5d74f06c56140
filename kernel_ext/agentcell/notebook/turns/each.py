"""`--each`: the cell's prompt, asked about every row. It stands outside the notebook's conversation."""

from dataclasses import replace

from agentcell.agents.agent import belongings
from agentcell.agents.batch.call import CONCURRENCY, MapCall, MapOptions
from agentcell.agents.options import Approve
from agentcell.agents.stream import Stream
from agentcell.agents.toolbox import Toolbox
from agentcell.errors import UsageError
from agentcell.notebook.kernel.main_thread import MainThread
from agentcell.notebook.session import Session
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.tools.kernel_tools import user_tools
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.each_run import EachRun
from agentcell.notebook.turns.request import Question
from agentcell.notebook.views.cell_output import Screen
from agentcell.workcell.sandbox.boundary import choose_boundary


def run_each(session: Session, arguments: Arguments) -> None:
    if (arguments.share or session.setting("share")) == "review":
        raise UsageError("--each sends its rows unreviewed. Look at them first, then add `--share sample`.")
    main = MainThread()
    screen = Screen(session, main)
    run = _prepare(session, Question(session, arguments, main), main)
    session.runs.launch(run)
    try:
        result = screen.follow(Stream(run))
    finally:
        screen.close({})
    if arguments.output:
        session.namespace[arguments.output] = result.value


def _prepare(session: Session, question: Question, main: MainThread) -> EachRun:
    arguments = question.arguments
    rows = resolve.evaluate("--each", arguments.each or "", session.kernel.shell)
    history = resolve.history_of(session, resolve.given_object(session, arguments.agent), None)
    choice = resolve.choose(session, arguments, history, history.refresh().last)
    own, options = belongings(choice.as_agent(session)), question.options(choice.agent)
    functions = user_tools(resolve.find_functions(arguments.tools, session.namespace), main)

    def call(approve: Approve) -> MapCall:
        return MapCall(
            [question.prompt, *question.attachments()],
            rows,
            _settings(question),
            driver=own.driver,
            boundary=own.boundary,
            toolbox=Toolbox(functions, *own.toolbox.sessions),
            store=session.history(own.store, None).store,
            options=replace(options, model=choice.model or options.model, approve=approve),
        )

    return EachRun(question, call, options, choose_boundary(own.boundary))


def _settings(question: Question) -> MapOptions:
    arguments = question.arguments
    return MapOptions(
        output=question.type,
        concurrency=arguments.concurrency or CONCURRENCY,
        limit=arguments.limit,
        token_budget=0 if question.replay == "only" else arguments.token_budget,
        tools=bool(arguments.tools),
        reuse=question.replay != "never",
    )
