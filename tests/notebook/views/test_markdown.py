"""An answer's Markdown, whole and as it streams in."""

import re
import time
from html import unescape

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentcell.agents.grants import Grants
from agentcell.driver import TextDelta
from agentcell.notebook.views.answers import ApprovalAnswers
from agentcell.notebook.views.markdown import defuse, render
from agentcell.notebook.views.patches import PatchSource

PIECES = [
    *("word ", "\n", "\n\n", "# ", "- ", "1. ", "> ", "```\n", "    ", "**", "`", "$", "$$", "😀", "---\n"),
    *("|a|b|\n|-|-|\n", "<script>", "<img src=x>", "![a](http://x/y.png)", "[a](javascript:x)", '"'),
    *(
        r"\(",
        r"\)",
        r"\[",
        r"\]",
        r"\begin{align}",
        r"\end{align}",
        "x^2",
        "=\n",
        "|",
        "<br>",
        "[x] ",
        "\r\n",
    ),
]
ANSWERS = st.lists(st.sampled_from(PIECES), max_size=40)


def test_prices_stay_text_beside_a_formula():
    html = render("from $5 to $9, where $x^2$ grows")
    assert "from $5 to $9, where <span" in html
    assert re.findall(r"\\\(.*?\\\)", html) == [r"\(x^2\)"]


def formulas(text):
    return [unescape(each) for each in re.findall(r'tex2jax_process">(.*?)</span>', render(text))]


ALIGN = "\\begin{align*}\na &= 1 \\\\[2pt]\nb &= 2\n\\end{align*}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"With \(n = 3\), \( x \) and \(AIC\).", [r"\(n = 3\)", r"\(x\)", r"\(AIC\)"]),
        (r"均值\(\mu\)和$x$的$2x$", [r"\(\mu\)", r"\(x\)", r"\(2x\)"]),
        (r"So \[a_1 * b_1 * c\] and $$a*b*c$$.", [r"\[a_1 * b_1 * c\]", r"\[a*b*c\]"]),
        ("So:\n\\[\ny\n=\na\n- b\n+ c\n\\]\nand on", [r"\[y = a - b + c\]"]),
        ("So:\r\n$$\r\na % why\r\n- b\r\n$$", [r"\[a  - b\]"]),
        (f"So:\n{ALIGN}", [r"\[\begin{align*} a &= 1 \\[2pt] b &= 2 \end{align*}\]"]),
        (f"$$\n{ALIGN}\n$$", [r"\[\begin{align*} a &= 1 \\[2pt] b &= 2 \end{align*}\]"]),
        (r"A = \begin{pmatrix}1\end{pmatrix}", [r"\[\begin{pmatrix}1\end{pmatrix}\]"]),
        (r"92.1$\pm$0.4, $\sim$200, 10$^{-3}$", [r"\(\pm\)", r"\(\sim\)", r"\(^{-3}\)"]),
        ("The $n$th of $ n $ at $ p < 0.05 $", [r"\(n\)", r"\(n\)", r"\(p < 0.05\)"]),
        ("```math\nx^2\n```", [r"\[x^2\]"]),
        ("1. First\n   \\[\n   a\n   - b\n   \\]\n2. **$x$**", [r"\[a    - b\]", r"\(x\)"]),
        ("> $$\n> a > b\n> $$", [r"\[a > b\]"]),
        (
            "|a|b|\n|-|-|\n| $P(A|B)$ | \\(P(A \\| B)\\) |\n|$|x|$|$5|",
            [r"\(P(A|B)\)", r"\(P(A | B)\)", r"\(|x|\)"],
        ),
        (r"$ \alpha $, $p < 0.05$, $95%$, $\$5$", [r"\(\alpha\)", r"\(p < 0.05\)", r"\(95\%\)", r"\(\$5\)"]),
        (r"It is $5 for $n$ and ($9) for \(m\)", [r"\(n\)", r"\(m\)"]),
    ],
)
def test_every_usual_spelling_is_a_formula(text, expected):
    assert formulas(text) == expected
    assert len(formulas(defuse(text))) == len(expected)


@pytest.mark.parametrize(
    "text",
    [
        *("$5-$9, $5k–$10k, **$5** or **$9**", "from $5 to 9$", "5 $ or 9 $", "US$5 and US$ 9", r"\$x\$"),
        *(
            "Revenue ($) and cost ($)",
            "$/kg or $/lb",
            "$HOME/$USER",
            "价格从$5涨到$九",
            "$$ or $$$",
            "$5\n- 9$",
        ),
        *(
            "|a|b|\n|-|-|\n|$5|US$|\n| $$ | x |\n| $$ | y |",
            r"See \[1\], \[sic\], rows\[i + 1\], \[my\_name\]",
        ),
        *(r"file\(s\) \(see below\) \(optional\)", r"\\(x\\)", r"`\(x\)` `$x$`", "```\n$x$\n```", "    $x$"),
        *("cor(df$price, df$qty) or df$a + df$b", "=SUM($B$2:$B$9) or $A1+$B1"),
        *("[a](http://x/?$a=1&b$c)", "\\(x\n\ny\\)", "\ufdd00\ufdd1"),
    ],
)
def test_prices_escapes_and_code_are_no_formulas(text):
    assert formulas(text) == formulas(defuse(text)) == []


def test_a_break_counts_only_in_a_table():
    text = "a<br>b\n\n|h|\n|-|\n|a<br>b<BR/>c<br />`<br>`<br onclick=x><b>|\n\na<br>b"
    assert render(text).count("<br>") == 3
    assert render(text).count("&lt;br&gt;") == 3
    assert (
        defuse(text) == "a&lt;br>b\n\n|h|\n|-|\n|a<br>b<br>c<br>`<br>`&lt;br onclick=x>&lt;b>|\n\na&lt;br>b"
    )


def test_a_task_has_a_box_that_is_plain_text():
    text = "- [x] done\n  1. [ ] **open**\n- [x](http://a) and [x]\n\n[x] no item"
    for form in (render(text), defuse(text)):
        assert re.findall("[☐☑]", form) == ["☑", "☐"]
        assert "<input" not in form


def test_the_markdown_form_has_the_spellings_that_other_renderers_know():
    assert defuse(r"$5 or $9 if \(a<b\): \[ x^2 \] `$x`") == r"\$5 or \$9 if $a\lt b$: $$x^2$$ `$x`"
    assert defuse("|a|\n|-|\n|$a|b$|") == "|a|\n|-|\n|$a\\vert b$|"
    assert defuse(ALIGN) == ALIGN.replace("\n", " ")


@pytest.mark.parametrize("piece", [r"\(", r"\[ ", "$ a", r"\begin{align}"])
def test_formulas_that_never_close_take_no_long_search(piece):
    began = time.process_time()
    defuse(piece * 10_000)
    assert time.process_time() - began < 2


def test_a_formula_that_streams_in_is_not_cut_into_blocks():
    check_patches(list("One\n\nTwo $x$\n\n\\[\na\n- b\n# c\n> d\n\\]\n\nThree\n\nFour\n\nFive"))


@given(ANSWERS)
@example(["|a|b|\n|-|-|\n", "`|<img src=x>`"])
@example(["`a\n", "` <img src=x> `"])
def test_the_markdown_form_brings_no_markup_either(pieces):
    assert not re.search("<script|<img", MarkdownIt().enable("table").render(defuse("".join(pieces))))


@given(ANSWERS)
def test_no_answer_brings_its_own_markup(pieces):
    assert not re.search(r'<script|<img|href="javascript', render("".join(pieces)))


@given(ANSWERS)
def test_patches_add_up_to_the_whole_answer(pieces):
    check_patches(pieces)


def check_patches(pieces):
    blocks, page = PatchSource(ApprovalAnswers(Grants(), {})), {}
    for piece in pieces:
        blocks.add(TextDelta(piece))
        for patch in blocks.patches():
            kept = page.get(patch["key"], "").encode("utf-16-le")[: 2 * patch["keep"]]
            page[patch["key"]] = kept.decode("utf-16-le") + patch["html"]
    assert "".join(html for key, html in page.items() if key[0].isdigit()) == render("".join(pieces))
