"""Skills, which are instructions that an agent loads when it needs them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from agentcell.agents.inputs.front_matter import description_of, for_providers, written
from agentcell.errors import UsageError
from agentcell.workcell.workspace import read_text

MAX_SKILL_BYTES = 50 * 2**20
_MAIN = "SKILL.md"


@dataclass(frozen=True)
class Skill:
    """A skill that is written in Python instead of in a folder.

    The agent reads `description` to decide when to load `instructions`.
    """

    name: str
    description: str
    instructions: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]{0,63}", self.name):
            raise UsageError(f"{self.name!r} cannot name a skill. Use letters, digits and hyphens.")


@dataclass(frozen=True)
class ImportedSkill:
    """A folder that `agentcell import` has noted.

    Nobody named it for this run, so it yields to a skill of the same name, and a fault in it is a notice.
    """

    folder: Path


def skill_files(
    sources: Iterable[Skill | ImportedSkill | str | PathLike[str]], tell: Callable[[str], object]
) -> dict[str, bytes]:
    """Return the files of all skills, as `name/path`. `tell` gets what the person should know of them.

    The same skill may come twice, but not two of one name.
    """
    skills: dict[str, dict[str, bytes]] = {}
    for source in sorted(sources, key=lambda each: isinstance(each, ImportedSkill)):
        if not isinstance(source, ImportedSkill):
            for name, files in _load(source):
                if skills.setdefault(name, files) != files:
                    raise UsageError(f"Two different skills are called {name!r}. Rename one of them.")
        elif source.folder.name not in skills:
            try:
                skills[source.folder.name] = read_skill(source.folder)
            except UsageError as error:
                tell(f"An imported skill is left out. {error}")
    names = set(skills)
    for name, files in skills.items():
        files[_MAIN] = for_providers(files[_MAIN].decode(), name, names, tell).encode(errors="replace")
    return {f"{name}/{path}": content for name, files in skills.items() for path, content in files.items()}


def _skill_folders(path: Path) -> list[Path]:
    """Return the folder if it is a skill, and else the skills in it."""
    if (path / _MAIN).is_file():
        return [path]
    return sorted(main.parent for main in path.glob(f"*/{_MAIN}"))


def read_skill(folder: Path) -> dict[str, bytes]:
    """Return the files of one skill, by their paths in it."""
    try:
        text = read_text(folder / _MAIN)
        if not description_of(text):
            raise UsageError(
                f"{folder / _MAIN} does not say when to use the skill. Begin it with the three lines "
                "`---`, `description: ...` and `---`."
            )
        return _read_folder(folder.resolve()) | {_MAIN: text.encode()}
    except OSError as error:
        raise _unreadable(error, folder) from None


def _load(source: Skill | str | PathLike[str]) -> list[tuple[str, dict[str, bytes]]]:
    if isinstance(source, Skill):
        text = written({"name": source.name, "description": source.description}, f"\n{source.instructions}\n")
        return [(source.name, {_MAIN: text.encode(errors="replace")})]
    if not isinstance(source, str | PathLike):
        raise UsageError(f"skills takes folders and Skills, and {source!r:.80} is neither.")
    try:
        path = Path(source).resolve()
        folders = _skill_folders(path.parent if path.name == _MAIN and path.is_file() else path)
    except OSError as error:
        raise _unreadable(error, source) from None
    if not folders:
        raise UsageError(f"There is no {_MAIN} in {path} or in its folders. Name a skill's folder.")
    return [(folder.name, read_skill(folder)) for folder in folders]


def _unreadable(error: OSError, source: object) -> UsageError:
    return UsageError(f"Cannot read the skill {error.filename or source}: {error.strerror}.")


def _read_folder(folder: Path) -> dict[str, bytes]:
    files, size = {}, 0
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        hidden = any(part.startswith(".") for part in name.parts)
        if file.is_file() and not hidden and file.resolve().is_relative_to(folder):
            if (size := size + file.stat().st_size) > MAX_SKILL_BYTES:
                raise UsageError(
                    f"The skill {folder} is over {MAX_SKILL_BYTES >> 20} MiB. Move its data out."
                )
            files[name.as_posix()] = file.read_bytes()
    return files
