"""The command `export`."""

import json
import os
import sys
import tempfile
from pathlib import Path

from agentcell.cli.terminal import say, spell_controls
from agentcell.errors import AgentcellError, UsageError

MAX_BYTES = 500 * 2**20
_ENDINGS = {"script": ".py", "notebook": ".plain.ipynb", "report": ".html"}


def export(notebook: str, to: str, output: str | None, force: bool) -> None:
    source = Path(os.path.expanduser(notebook))  # noqa: PTH111 - That one raises for an unknown user.
    content = _read(source)
    target = Path(os.path.expanduser(output)) if output else source.with_suffix(_ENDINGS[to])  # noqa: PTH111
    from agentcell.notebook.export.convert import convert

    text, notes = convert(content, to, source.name)
    if output == "-":
        print(text, end="")
    else:
        _write(target, text, source, force)
        say(f"Wrote {target}.")
    for note in notes:
        print(spell_controls(note), file=sys.stderr)


def _read(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB. Clear some of its outputs.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Name an .ipynb file.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a notebook ({error}). Name an .ipynb file that opens in Jupyter."
        ) from None


def _write(target: Path, text: str, source: Path, force: bool) -> None:
    """Write all of the file or none of it."""
    try:
        if target.exists() and target.samefile(source):
            raise UsageError(f"{target} is the notebook itself. Name another file with -o.")
        if target.exists() and not target.is_file():
            raise UsageError(f"{target} is not a file. Name one with -o, or use `-o -` to print the export.")
        if target.exists() and not force:
            raise UsageError(f"{target} exists already. Replace it with --force, or name another with -o.")
        target = target.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".agentcell-") as folder:
            (draft := Path(folder, target.name)).write_text(text, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise AgentcellError(f"Cannot write {target}: {error.strerror}. Name another file with -o.") from None
