"""Tab completion in an agent's cell or line: options, their values, and `@names`."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from agentcell.notebook.syntax.arguments import CHOICES, OPTIONS
from agentcell.notebook.syntax.mentions import SIGNS, can_follow


def install(shell: Any) -> None:
    @context_matcher(priority=100, identifier="agentcell")  # type: ignore[untyped-decorator]
    def match(context: CompletionContext) -> SimpleMatcherResult:
        line = context.line_with_cursor[: context.cursor_position]
        in_cell = re.match(r"\s*%%agent\s", context.full_text)
        on_magic = re.match(r"\s*%%?agent\s", line)
        if not (on_magic or (in_cell and not line.lstrip().startswith("%%agent"))):
            return SimpleMatcherResult(completions=[])
        word = _mention_at_end(line) or re.split(r"[^\w@-]", line)[-1]
        if word.startswith(tuple(SIGNS)):
            typed = word[0] + unicodedata.normalize("NFKC", word[1:])
            words: Iterable[str] = (word[0] + mention[1:] for mention in _mentions(shell))
        else:
            typed, words = word, _options(line.removesuffix(word), shell) if on_magic else _mentions(shell)
        # IPython replaces only the last token, which ends at a dash or an @ as it sees fit.
        kept = max(len(word) - len(context.token), 0)
        lead = context.token.removesuffix(word) if not kept else ""
        found = [SimpleCompletion(lead + each[kept:]) for each in words if each.startswith(typed)]
        return SimpleMatcherResult(completions=found, suppress=True)

    shell.Completer.custom_matchers.append(match)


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
