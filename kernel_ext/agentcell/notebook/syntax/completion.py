"""Tab completion in an agent's cell or line: options, their values, and `@names`."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from IPython.core import completer

from agentcell.notebook.syntax.arguments import CHOICES, OPTIONS
from agentcell.notebook.syntax.mentions import SIGNS, can_follow


def install(shell: Any) -> None:
    if hasattr(completer, "context_matcher"):
        _add_matcher(shell)
    else:
        _wrap_completer(shell)


def _add_matcher(shell: Any) -> None:
    @completer.context_matcher(priority=100, identifier="agentcell")  # type: ignore[untyped-decorator]
    def match(context: completer.CompletionContext) -> completer.SimpleMatcherResult:
        line = context.line_with_cursor[: context.cursor_position]
        found = _completions(shell, context.full_text, line, context.token)
        return completer.SimpleMatcherResult(
            completions=[completer.SimpleCompletion(each) for each in found or ()], suppress=found is not None
        )

    shell.Completer.custom_matchers.append(match)


def _wrap_completer(shell: Any) -> None:
    """Complete in an IPython before 8.6, such as Colab's, whose matchers are not shown the cell."""
    complete_python = shell.Completer._complete

    def complete(**request: Any) -> Any:
        cell = request.get("full_text") or request.get("line_buffer") or ""
        line = (request.get("line_buffer") or cell.split("\n")[request["cursor_line"]])[
            : request["cursor_pos"]
        ]
        token = shell.Completer.splitter.split_line(line)
        found = _completions(shell, cell, line, token)
        return complete_python(**request) if found is None else (token, found, ["agentcell"] * len(found), ())

    shell.Completer._complete = complete


def _completions(shell: Any, cell: str, line: str, token: str) -> list[str] | None:
    """What may replace the last `token` of a line that ends at the cursor. `None` outside the magics."""
    in_cell = re.match(r"\s*%%agent\s", cell)
    on_magic = re.match(r"\s*%%?agent\s", line)
    if not (on_magic or (in_cell and not line.lstrip().startswith("%%agent"))):
        return None
    word = _mention_at_end(line) or re.split(r"[^\w@-]", line)[-1]
    if word.startswith(tuple(SIGNS)):
        typed = word[0] + unicodedata.normalize("NFKC", word[1:])
        words: Iterable[str] = (word[0] + mention[1:] for mention in _mentions(shell))
    else:
        typed, words = word, _options(line.removesuffix(word), shell) if on_magic else _mentions(shell)
    # IPython's token ends at a dash or an @ as it sees fit.
    kept = max(len(word) - len(token), 0)
    lead = token.removesuffix(word) if not kept else ""
    return [lead + each[kept:] for each in words if each.startswith(typed)]


def _mention_at_end(line: str) -> str:
    """The mention that is being typed, with its sign."""
    start = max(map(line.rfind, SIGNS))
    is_mention = start >= 0 and f"a{line[start + 1 :]}".isidentifier() and can_follow(line[:start])
    return line[start:] if is_mention else ""


def _mentions(shell: Any) -> Iterable[str]:
    names = shell.user_ns.keys() - shell.user_ns_hidden.keys()
    return (f"@{name}" for name in sorted(names) if not name.startswith("_"))


def _options(before: str, shell: Any) -> Iterable[str]:
    previous = before.replace("=", " ").split()[-1]
    if previous in ("%%agent", "-a", "--agent"):
        from agentcell.agents.providers import provider_names

        return [*provider_names(), *(OPTIONS if previous == "%%agent" else ())]
    if previous.rstrip(",") == "--tools" or previous.endswith(","):
        return [name[1:] for name in _mentions(shell) if callable(shell.user_ns[name[1:]])]
    return CHOICES.get(previous.removeprefix("--"), OPTIONS)
