"""Skills, which are instructions that an agent loads when it needs them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from agentcell.errors import UsageError
from agentcell.workcell.workspace import read_text

MAX_SKILL_BYTES = 50 * 2**20
_MAIN = "SKILL.md"
_FRONT_MATTER = re.compile(r"\s*--- *\n(.*?\n)--- *(?:\n|\Z)", re.DOTALL)
_WITH_A_COLON = re.compile(r"(?<=^description: )\w.*: .*$(?!\n[ \t])", re.MULTILINE)
"""An unquoted description of one line that strict YAML does not allow."""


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


def skill_files(sources: Iterable[Skill | str | PathLike[str]]) -> dict[str, bytes]:
    """Return the files of all skills, as `name/path`.

    The same skill may come twice, but not two of one name.
    """
    skills: dict[str, dict[str, bytes]] = {}
    for source in sources:
        try:
            loaded = list(_load(source))
        except OSError as error:
            raise UsageError(f"Cannot read the skill {error.filename or source}: {error.strerror}.") from None
        for name, files in loaded:
            if skills.setdefault(name, files) != files:
                raise UsageError(f"Two different skills are called {name!r}. Rename one of them.")
    return {f"{name}/{path}": content for name, files in skills.items() for path, content in files.items()}


def _load(source: Skill | str | PathLike[str]) -> Iterator[tuple[str, dict[str, bytes]]]:
    if isinstance(source, Skill):
        description = json.dumps(source.description, ensure_ascii=False)  # JSON text is also YAML.
        text = f"---\nname: {source.name}\ndescription: {description}\n---\n\n{source.instructions}\n"
        yield source.name, {_MAIN: text.encode(errors="replace")}
        return
    if not isinstance(source, str | PathLike):
        raise UsageError(f"skills takes folders and Skills, and {source!r:.80} is neither.")
    path = Path(source).resolve()
    path = path.parent if path.name == _MAIN and path.is_file() else path
    folders = [path] if (path / _MAIN).is_file() else sorted(main.parent for main in path.glob(f"*/{_MAIN}"))
    if not folders:
        raise UsageError(f"There is no {_MAIN} in {path} or in its folders. Name a skill's folder.")
    for folder in folders:
        yield folder.name, _read_folder(folder.resolve())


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
    return files | {_MAIN: _read_main(folder / _MAIN).encode()}


def _read_main(file: Path) -> str:
    """Read a `SKILL.md`, check its front matter, and tidy it.

    Providers silently ignore a skill whose front matter is missing, or untidy in these ways.
    """
    found = _FRONT_MATTER.match(text := read_text(file))
    head = found[1].replace("\N{NO-BREAK SPACE}", " ") if found else ""
    if not (found and re.search("^description:", head, re.MULTILINE)):
        raise UsageError(
            f"{file} does not say when to use the skill. Begin it with the three lines "
            "`---`, `description: ...` and `---`."
        )
    head = _WITH_A_COLON.sub(lambda text: json.dumps(text[0].strip(), ensure_ascii=False), head)
    return f"---\n{head}---\n{text[found.end() :]}"
