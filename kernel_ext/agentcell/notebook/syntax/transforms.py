"""The input transforms that keep IPython from reading a prompt as Python.

Left alone, it takes `%agent why?` as a request for help, strips `>>>` from a pasted example, and refuses
`%%agent --fix` for having no body.
"""

import re
from typing import Any

from IPython.core.inputtransformer2 import EscapedCommand, leading_empty_lines

from agentcell.notebook.syntax.calls import has_late_cell_call

_CELL = re.compile(r"(\s*)%%agent(?:\s+(.*?))?\s*")
_NOT_FIRST = "%%agent must be the first line of its cell. Move what is above it into a cell of its own."


def install(shell: Any) -> None:
    manager = shell.input_transformer_manager
    manager.cleanup_transforms.insert(0, _cell)
    manager.token_transformers.append(_Line)


def _cell(lines: list[str]) -> list[str]:
    """Turn the whole cell into one call before any other transform sees it."""
    if has_late_cell_call("".join(lines)):
        return [f"raise __import__('IPython').core.error.UsageError({_NOT_FIRST!r})\n"]
    trimmed = leading_empty_lines(lines)
    if not trimmed or not (first := _CELL.fullmatch(trimmed[0])):
        return lines
    body = "".join(trimmed[1:]) or "\n"
    return [f"get_ipython().run_cell_magic('agent', {first[2] or ''!r}, {body!r})\n"]


# A terminal asks the transforms whether the input is complete, and this one would always make it so.
_cell.has_side_effects = True  # type: ignore[attr-defined]


class _Line(EscapedCommand):
    """The transform of `%agent ...`, which goes ahead of that for a trailing `?`."""

    priority = 1

    @classmethod
    def find(cls, tokens_by_line: list[list[Any]]) -> Any:
        for tokens in tokens_by_line:
            first = next((token for token in tokens if token.string.strip()), None)
            if first and re.match(r"%agent\s+[^\s?]", first.line[first.start[1] :]):
                return cls(first.start)
        return None

    def transform(self, lines: list[str]) -> list[str]:
        line = lines[self.start_line]
        text = line[self.start_col :].removeprefix("%agent").strip()
        call = f"{line[: self.start_col]}get_ipython().run_line_magic('agent', {text!r})\n"
        return [*lines[: self.start_line], call, *lines[self.start_line + 1 :]]
