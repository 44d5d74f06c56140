"""The check on users' own flags. It is an allow-list, because every CLI release adds new ways to say yes."""

from collections.abc import Sequence

from agentcell.driver import ProviderSpec
from agentcell.errors import UsageError


def check_flags(spec: ProviderSpec, args: Sequence[str]) -> None:
    """Refuse whatever is not one of the provider's allowed flags with its value."""
    if isinstance(args, str):
        raise UsageError(f"args takes a list, not one string. Write args={args.split()!r}.")
    for word in args:
        if not (isinstance(word, str) and word.isprintable()):
            raise UsageError(f"args takes a list of one-line strings, and {word!r} is none.")
    words = iter(args)
    for word in words:
        flag, equals, _ = word.partition("=")
        if flag not in spec.flags or (equals and not spec.flags[flag]):
            raise _refusal(spec, word)
        if spec.flags[flag] and not equals:
            value = next(words, None)
            if value is None:
                raise UsageError(f"{flag} needs a value. Write {flag}=VALUE.")
            if value.startswith("-"):  # Some parsers would read it as the next flag.
                raise _refusal(spec, value)


def _refusal(spec: ProviderSpec, word: str) -> UsageError:
    flag = word.partition("=")[0] if word.startswith("--") or not word.startswith("-") else word[:2]
    if flag in spec.unsafe_flags:
        why = "is unsafe: it would let the provider skip approval, load code or reach further"
    else:
        why = "is not a flag that agentcell passes on"
    return UsageError(f"{flag} {why}. {spec.title} takes: {', '.join(spec.flags) or 'no flags'}.")
