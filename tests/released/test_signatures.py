"""Programs keep working: whatever a release offered is still offered, and can be called in the same ways."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def still_holds(name, old, new):
    if name.endswith(" demands"):
        return set(new) <= set(old)
    return takes_the_same_calls(old, new) if isinstance(old, list) and isinstance(new, list) else old == new


def takes_the_same_calls(old, new):
    """Every parameter is still there, those with a position in their place, and new ones are optional."""
    by_position = [word for word in old if "KEYWORD_ONLY" not in word and "VAR_KEYWORD" not in word]
    added = set(new) - set(old)
    return (
        set(old) <= set(new)
        and new[: len(by_position)] == by_position
        and all("=" in word or word.startswith("VAR_") for word in added)
    )


@pytest.mark.parametrize("pinned", sorted(HERE.glob("*/surface.json")), ids=lambda path: path.parent.name)
def test_all_that_a_release_offered_is_still_offered(pinned):
    today = json.loads(subprocess.check_output([sys.executable, HERE / "surface.py"]))
    broken = {
        name: {"was": old, "is": today.get(name, "gone")}
        for name, old in json.loads(pinned.read_text()).items()
        if name not in today or not still_holds(name, old, today[name])
    }
    assert broken == {}


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        (["POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY c=2", "KEYWORD_ONLY b=1"], True),
        (["POSITIONAL_OR_KEYWORD a", "POSITIONAL_OR_KEYWORD c=2", "KEYWORD_ONLY b=1"], True),
        (["POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY b=1", "KEYWORD_ONLY c"], False),
        (["POSITIONAL_OR_KEYWORD c=2", "POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY b=1"], False),
        (["POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY b=2"], False),
        (["POSITIONAL_OR_KEYWORD renamed", "KEYWORD_ONLY b=1"], False),
        (["async", "POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY b=1"], False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(new, compatible):
    assert takes_the_same_calls(["POSITIONAL_OR_KEYWORD a", "KEYWORD_ONLY b=1"], new) == compatible
