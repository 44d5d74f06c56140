"""An answer's Markdown, whole and as it streams in."""

import re

from hypothesis import given
from hypothesis import strategies as st

from agentcell.agents.grants import Grants
from agentcell.driver import TextDelta
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.markdown import render
from agentcell.notebook.views.patches import PatchSource

PIECES = [
    *("word ", "\n", "\n\n", "# ", "- ", "1. ", "> ", "```\n", "    ", "**", "`", "$", "$$", "😀", "---\n"),
    *("|a|b|\n|-|-|\n", "<script>", "<img src=x>", "![a](http://x/y.png)", "[a](javascript:x)", '"'),
]
ANSWERS = st.lists(st.sampled_from(PIECES), max_size=40)


def test_prices_stay_text_beside_a_formula():
    html = render("from $5 to $9, where $x^2$ grows")
    assert "from $5 to $9, where <span" in html
    assert re.findall(r"\\\(.*?\\\)", html) == [r"\(x^2\)"]


@given(ANSWERS)
def test_no_answer_brings_its_own_markup(pieces):
    assert not re.search(r'<script|<img|href="javascript', render("".join(pieces)))


@given(ANSWERS)
def test_patches_add_up_to_the_whole_answer(pieces):
    blocks, page = PatchSource(ApprovalAnswers(Grants(), {})), {}
    for piece in pieces:
        blocks.add(TextDelta(piece))
        for patch in blocks.patches():
            kept = page.get(patch["key"], "").encode("utf-16-le")[: 2 * patch["keep"]]
            page[patch["key"]] = kept.decode("utf-16-le") + patch["html"]
    assert "".join(html for key, html in page.items() if key[0].isdigit()) == render("".join(pieces))
