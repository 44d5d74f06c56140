"""The traces of the steps that a provider ran with its own tools: its shell, its reads and its edits.

Nothing watches those. So when a turn ends, its files tell by their times which of them it has made, and
each step is taken to have used the files that it names.
"""

import glob
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from agentcell.agents.transcript import Step
from agentcell.notebook.tracing.files import is_program, path_of, path_version, portable_name
from agentcell.notebook.tracing.traces import MAX_ENTRIES, Trace

_FILE = re.compile(r"""'([^'"\n]+\.\w+)'|"([^'"\n]+\.\w+)"|((?:[\w./~*-]|\\ ){1,300}\.\w+)""")
_SCRIPTS = (".py", ".sh", ".bash", ".sql", ".r", ".awk", ".js")
_MAX_SCRIPT_BYTES = 100_000


@dataclass(frozen=True)
class ShellSteps:
    """The provider's own steps of a turn that has ended.

    Attributes:
        workspace: Where they ran.
        folder: The kernel's working folder, from which files are named.
        began: When the turn began, in nanoseconds.
        written: The files that the kernel's steps have written.
    """

    workspace: Path
    folder: Path
    began: int
    written: Collection[str]

    def traces(self, steps: Sequence[Step], known: Mapping[str, Trace]) -> dict[str, Trace]:
        """Trace them. One whose file a later step has read gets the command that makes it again."""
        own = [step for step in steps if step.call.category in ("shell", "edit", "read") and _went_well(step)]
        named = {step.call.id: set(self._named(step)) for step in own}
        traces = {id: Trace(files=self._inputs(names)) for id, names in named.items()}
        needed: set[str] = set()
        for at, step in reversed(list(enumerate(steps))):
            told = set().union(*(named.get(each.call.id, ()) for each in steps[: at + 1]))
            if (id := step.call.id) not in named:
                needed |= set(filter(self._is_new, [*known.get(id, Trace()).files, *_modules(step, told)]))
                continue
            untold = needed - told if step.call.category == "shell" else set()  # As `unzip` makes them.
            if (makes := (needed & named[id]) | untold) and (command := self._command(step, steps[:at])):
                traces[id].command, traces[id].makes = command, sorted(makes)
                needed |= set(filter(self._is_new, named[id]))
        return {id: trace for id, trace in traces.items() if trace != Trace()}

    def _inputs(self, names: Collection[str]) -> dict[str, str]:
        kept = (name for name in sorted(names) if name not in self.written and not self._is_new(name))
        return {name: path_version(name, self.folder) for name in islice(kept, MAX_ENTRIES)}

    def _is_new(self, name: str) -> bool:
        """Whether something outside the kernel has written it in this turn."""
        with suppress(OSError):
            times = (path.stat().st_ctime_ns for path in self._matches(name))
            return name not in self.written and max(times, default=0) >= self.began
        return False

    def _matches(self, name: str) -> list[Path]:
        path = path_of(name, self.folder)
        if "*" not in name:
            return [path] * path.exists()
        return [*map(Path, islice(glob.iglob(str(path)), MAX_ENTRIES))]  # noqa: PTH207 - It is absolute.

    def _named(self, step: Step) -> Iterator[str]:
        """The files that a step names, and those that the scripts which it runs do."""
        if step.call.category != "shell":
            yield from self._existing(step.call.title.split(", "))
            return
        for name in self._existing(_file_names(step.call.preview.text)):
            yield name
            if name.lower().endswith(_SCRIPTS):
                yield from self._existing(_file_names(self._text(name)))

    def _existing(self, texts: Collection[str]) -> Iterator[str]:
        for text in texts:
            with suppress(OSError, ValueError, RuntimeError):
                path = self.workspace / Path(text).expanduser()
                is_code = path.suffix == ".py" and path.is_relative_to(self.workspace)
                name = portable_name(str(path), self.folder)
                is_data = path.suffix != ".ipynb" and (is_code or not is_program(path, self.workspace))
                if is_data and any(each.is_file() for each in self._matches(name)):
                    yield name

    def _text(self, name: str) -> str:
        """That of a small file in the workspace. A link that the agent made must not lead out of it."""
        with suppress(OSError, ValueError):
            path = path_of(name, self.folder).resolve()
            if path.is_relative_to(self.workspace) and path.stat().st_size <= _MAX_SCRIPT_BYTES:
                return path.read_text(encoding="utf-8")
        return ""

    def _command(self, step: Step, earlier: Sequence[Step]) -> str:
        """The command that does a step again in any copy of the workspace, if there is one.

        An edit has one only if the agent wrote the whole file. Any other file's text is the user's data.
        """
        call = step.call
        if call.category == "shell":
            folder = call.arguments.get("cwd")
            command = (f"cd {shlex.quote(str(folder))}\n" if folder else "") + call.preview.text
            return self._portable(command)
        if call.category != "edit":
            return ""
        diffs = (each.call.preview.text for each in (*earlier, step) if each.call.category == "edit")
        added = {line[1:] for diff in diffs for line in diff.split("\n") if line.startswith("+")}
        lines = []
        for path in map(Path, call.title.split(", ")):
            text = self._text(portable_name(str(self.workspace / path), self.folder))
            if text and added >= set(text.removesuffix("\n").split("\n")):
                lines += [f"mkdir -p {shlex.quote(str(path.parent))}"] * (len(path.parts) > 1)
                lines.append(f"printf %s {shlex.quote(self._portable(text))} > {shlex.quote(str(path))}")
        return "\n".join(lines)

    def _portable(self, text: str) -> str:
        return re.sub(rf"{re.escape(str(self.workspace))}(?![\w.-])", ".", text)


def _went_well(step: Step) -> bool:
    return step.result is not None and not step.result.is_error


def _modules(step: Step, names: Collection[str]) -> list[str]:
    """The Python files among `names` that a step's code may import or run."""
    words = re.findall(r"\w+", str(step.call.arguments.get("code", "")))
    return [name for name in names if name.endswith(".py") and Path(name).stem in words]


def _file_names(text: str) -> set[str]:
    matches = _FILE.findall(text)
    quoted = [name for single, double, _ in matches if (name := single or double)]
    inside = (word for name in quoted for _, _, word in _FILE.findall(name))
    return {*quoted, *inside, *(word.replace("\\ ", " ") for _, _, word in matches if word)}
