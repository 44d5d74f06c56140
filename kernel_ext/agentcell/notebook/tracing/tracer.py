"""The tracer of a turn: it notes what each step reads and what it makes."""

import inspect
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from agentcell._libraries import is_a
from agentcell.agents.transcript import Step
from agentcell.notebook import data
from agentcell.notebook.data.digests.packages import is_library
from agentcell.notebook.data.figures import figure_of
from agentcell.notebook.steps.capture import Capture
from agentcell.notebook.steps.patching import patched
from agentcell.notebook.tracing.files import FileWatch, path_version
from agentcell.notebook.tracing.names import StepNames, imported_modules, names_in_text, step_names
from agentcell.notebook.tracing.paths import held_texts, loaded_paths, named_paths, probes_files
from agentcell.notebook.tracing.products import (
    chart_versions,
    leaves_order_open,
    product_version,
)
from agentcell.notebook.tracing.randomness import randomness
from agentcell.notebook.tracing.shell_steps import ShellSteps
from agentcell.notebook.tracing.traces import MAX_ENTRIES, Trace
from agentcell.notebook.tracing.versions import ANY_ORDER, Versions

Likeness = Literal["same", "changed", "unknown"]

_USES_NAMES = re.compile(r"(?is)\A(?=.*\bselect\b)(?=.*\bfrom\b)|(?<![\w.])@\w|\w ~ \w")
"""SQL, a query of pandas or a formula, as opposed to the other texts that a variable holds."""
_QUERIES = re.compile(r"(?i)\bselect\b")


def compare(old: str, new: str) -> Likeness:
    """Compare two versions of an input. Of a table whose rows have only moved, it cannot be told."""
    (old, _, old_rows), (new, _, new_rows) = old.partition(ANY_ORDER), new.partition(ANY_ORDER)
    likeness = data.compare_versions(old, new)
    return "unknown" if likeness == "changed" and old_rows and old_rows == new_rows else likeness


def is_ipythons(shell: Any, name: str, value: object) -> bool:
    """Whether IPython has given a name this value."""
    return name in shell.user_ns_hidden and shell.user_ns_hidden[name] is value


class Tracer:
    """The tracer of one turn. Its methods are for the main thread.

    Attributes:
        traces: As plain data, by the id of the step. They grow as the turn runs.
        recorded: The traces of the recording that is played, whose random states the steps begin with.
        written: The names of the files that its steps were seen to write.
    """

    def __init__(self, shell: Any, versions: Versions | None) -> None:
        """With no `versions` it hashes no variable. So it is in the sandbox, whose variables are copies."""
        self.traces: dict[str, dict[str, Any]] = {}
        self.recorded: dict[str, Trace] = {}
        self.written: set[str] = set()
        self._shell = shell
        self._namespace: dict[str, Any] = shell.user_ns
        self._versions = versions
        self._variables: set[str] = set()
        self._files: set[str] = set()
        """Those that the turn has met. What they hold from then on is its own doing."""
        self._began = time.time_ns()

    def version(self, name: str) -> str:
        """The version of a variable as an input."""
        return self._versions.of(name) if self._versions else data.UNKNOWN

    def compare_inputs(self, trace: Trace) -> dict[str, Likeness]:
        """How each input of a recorded step stands now."""
        files = {  # One that was unknown may be a database, which must not be opened.
            name: compare(old, old if old == data.UNKNOWN else path_version(name, self.folder))
            for name, old in trace.files.items()
        }
        return {name: compare(old, self.version(name)) for name, old in trace.variables.items()} | files

    def lacks_products(self, trace: Trace) -> bool:
        """Whether a file that a recorded command makes is not there."""
        return any(path_version(name, self.folder) == data.MISSING for name in trace.makes)

    def note_shell_steps(self, steps: Sequence[Step], workspace: Path) -> None:
        """Trace the provider's own steps, when the turn has ended. It is safe from any thread."""
        known = {id: Trace(**trace) for id, trace in self.traces.items()}
        found = ShellSteps(workspace, self.folder, self._began, self.written).traces(steps, known)
        self.traces |= {id: trace.model_dump(exclude_defaults=True) for id, trace in found.items()}

    def note_read(self, call_id: str, *paths: str) -> None:
        """Note a step that only looks at variables, or at values within them."""
        fresh = (path for path in paths if re.split(r"[.[]", path)[0] not in self._variables)
        self.note_trace(call_id, Trace(variables=self.inputs(fresh)))

    def note_trace(self, call_id: str, trace: Trace) -> None:
        """Note a step that has changed nothing in the kernel. It is safe from any thread."""
        trace.files = {name: version for name, version in trace.files.items() if name not in self._files}
        self.traces[call_id] = trace.model_dump(exclude_defaults=True)

    @contextmanager
    def tracing(self, call_id: str, code: str, capture: Capture) -> Iterator[None]:
        """Trace a step of code. After an interrupt the turn is not recorded, so the rest is left out."""
        try:
            names = step_names(self.as_python(code)) or StepNames("")
            read = [name for name in names.read if self.is_users(name)]
            values = {name: self._namespace[name] for name in read}
            paths, loaded = named_paths(names.tree, values), loaded_paths(names.tree, values)
            queries = filter(_USES_NAMES.search, held_texts(values.values()))
            quoted = {name for text in queries for name in names_in_text(text)}
            read += sorted(filter(self.is_users, quoted - names.bound))
        except RecursionError:  # What it makes is still compared.
            names, read, paths, loaded = StepNames(""), [], set(), set()
        trace = Trace(variables=self.inputs(read))
        before = {name: id(value) for name, value in self._namespace.items()}
        modules = set(sys.modules)
        files, formatter = (
            FileWatch(self.folder, self._files, capture.is_speaking),
            self._shell.display_formatter,
        )
        figures: list[Any] = []

        def format_noting(value: Any, *arguments: Any, real: Any = formatter.format, **options: Any) -> Any:
            if figure_of(value) is value is not None:
                figures.append(value)
            return real(value, *arguments, **options)

        with (
            files.watching(paths, loaded, probes=probes_files(names.tree)),
            randomness(self.recorded.get(call_id, Trace()).random, code) as trace.random,
            patched(formatter, "format", format_noting),
        ):
            yield
        rebound = {name for name, value in list(self._namespace.items()) if before.get(name) != id(value)}
        if self._versions:
            self._versions.forget()
            trace.made = self._products(names, rebound, code)
        self._variables |= {*read, *rebound, *names.certain}
        # What these held before may be left over from an earlier run, and never have been read.
        trace.variables |= dict.fromkeys(names.doubtful & rebound & trace.variables.keys(), data.UNKNOWN)
        files.note_modules({*imported_modules(names.tree), *(set(sys.modules) - modules)})
        self._files |= {*files.read, *files.written}
        self.written |= files.written
        trace.files = files.read
        trace.charts = [*map(data.version_of, figures[:MAX_ENTRIES])]
        trace.charts += (version for bundle in capture.displays for version in chart_versions(bundle))
        self.traces[call_id] = trace.model_dump(exclude_defaults=True)

    @property
    def folder(self) -> Path:
        with suppress(OSError):  # It may have been deleted.
            return Path.cwd()
        return Path(self._shell.starting_dir)

    def as_python(self, code: str) -> str:
        """Code with its magics turned into calls."""
        with suppress(Exception):  # The step itself will report that.
            return str(self._shell.transform_cell(code))
        return ""

    def is_users(self, name: str) -> bool:
        """Whether a name holds a value of the user's, and not a library or what IPython has put there."""
        if name not in self._namespace or name.startswith("__"):
            return False
        value = self._namespace[name]
        if inspect.ismodule(value):
            return not is_library(value.__name__)
        is_defined = type(value) is type(inspect.isclass) or issubclass(type(value), type)
        is_imported = is_defined and is_library(value.__module__) and value.__qualname__ == name
        return not is_imported and not (is_ipythons(self._shell, name, value) and name.strip("_0123456789"))

    def inputs(self, names: Iterable[str]) -> dict[str, str]:
        """The versions of those variables that the turn has not yet read or made."""
        fresh = (name for name in names if name not in self._variables)
        return {name: self.version(name) for name in islice(fresh, MAX_ENTRIES)}

    def _products(self, names: StepNames, rebound: set[str], code: str) -> dict[str, str]:
        namespace, versions = self._namespace, dict[str, str]()
        called = {name for name in names.called if not data.is_data(namespace.get(name))}
        made = (names.bound | rebound | names.changed | called) - names.passing
        any_order, has_query = leaves_order_open(code), _QUERIES.search(code)
        for name in sorted(
            name for name in made & namespace.keys() if name.isidentifier() and name[0] != "_"
        ):
            value = namespace[name]
            if len(versions) < MAX_ENTRIES and (name not in names.timed or data.is_data(value)):
                is_ordered = is_a(value, "pandas.DataFrame") and not has_query
                with warnings.catch_warnings(action="ignore"):
                    versions[name] = product_version(value, any_order=any_order and not is_ordered)
        return {name: version for name, version in versions.items() if version != data.UNKNOWN}
