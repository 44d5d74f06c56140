"""How full the context is, from the events to the footer and the summary."""

import re

import pytest

from agentcell import Usage, UsageReported
from agentcell.agents.plain_text import summary
from agentcell.agents.transcript import Transcript
from agentcell.notebook.views.html import footer

ONE = Usage(10, 2)


def report(tokens, window, usage=ONE):
    return UsageReported(usage, context_tokens=tokens, context_window=window)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([], ""),
        ([UsageReported(Usage())], "0 tokens in · 0 out"),
        ([report(42, 0), report(0, 100), report(-1, -2)], "30 tokens in · 6 out"),
        ([report(90, 100), report(84, 200), UsageReported(ONE)], "30 tokens in · 6 out · context 42% full"),
        ([report(42, 100, Usage())], "context 42% full"),
        ([report(1, 1000, Usage())], "context 0% full"),
        ([report(10**400, 100, Usage())], "context 100% full"),
    ],
)
def test_the_latest_known_figure_is_shown(events, words):
    transcript = Transcript(events)
    assert summary(transcript) == re.sub("<.*?>", "", footer(transcript)) == words


def test_a_count_that_the_store_could_not_read_back_is_refused():
    with pytest.raises(TypeError, match="context_window must be int, not str"):
        report(1, "100")
