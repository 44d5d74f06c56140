"""The traceback of a step, kept short: an agent fails often, and libraries' frames would fill the page."""

from pathlib import Path
from traceback import FrameSummary, TracebackException

from agentcell.notebook.data.digests.packages import is_among_libraries

_OURS = ("execution.py", "main_thread.py", "capture.py", "commands.py", "step_output.py")
_CYTHON = (".pyx", ".pxi", ".pxd")


def step_traceback(error: BaseException, filename: str) -> str:
    """The frames of the step's code and of the user's, and the one that raised. `filename` is the step's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    report = TracebackException(type(error), error, frames)
    stack = [each for each in report.stack if not _is_ours(each)]
    _drop_libraries(report)
    if (cause := report.__cause__) and not cause.stack and str(cause) == str(report):
        report.__cause__, report.__suppress_context__ = None, True  # As with every KeyError of pandas.
    report.stack.extend(filter(_is_of_library, stack[-1:]))
    return "".join(report.format())


def _drop_libraries(report: TracebackException) -> None:
    waiting = [report]
    while waiting:
        each = waiting.pop()
        each.stack[:] = [frame for frame in each.stack if not (_is_ours(frame) or _is_of_library(frame))]
        waiting += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])


def _is_ours(frame: FrameSummary) -> bool:
    return "agentcell" in frame.filename and frame.filename.endswith(_OURS)


def _is_of_library(frame: FrameSummary) -> bool:
    name = frame.filename
    return name.startswith("<frozen ") or name.endswith(_CYTHON) or is_among_libraries(Path(name))
