"""The agent's Markdown. Its HTML stays text, and no image is loaded: an address can carry data out."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from agentcell.notebook.views import style
from agentcell.notebook.views.code import code_block

_CELL = f"padding:4px 12px;border-bottom:{style.LINE}"
_HEADING = "margin:14px 0 4px;font-weight:600;line-height:1.3;font-size:"
_STYLES = {
    "p": "margin:8px 0",
    **dict.fromkeys(("ul", "ol"), "margin:8px 0;padding-left:24px"),
    **{f"h{level}": f"{_HEADING}{max(14, 19 - level * 1.5):g}px" for level in range(1, 7)},
    "blockquote": f"margin:8px 0;padding:0 12px;border-left:3px solid rgba(128,128,128,0.4);{style.MUTED}",
    "table": "margin:10px 0;border-collapse:collapse;font-size:13px;table-layout:auto",
    "tr": "background-color:transparent",
    **dict.fromkeys(("th", "td"), f"{_CELL};text-align:left"),
    "a": f"color:{style.BLUE}",
}
_INLINE_CODE = f"{style.MONO};padding:1px 5px;border-radius:4px;background-color:rgba(128,128,128,0.15)"
_FORMULA = 'class="mathjax_process tex2jax_process"'
"""The frame around it tells MathJax to leave prices alone."""
_CODE_SPAN = re.compile(r"(?<![`\\])(`+)(?!`)[^\n]+?(?<!`)\1(?!`)|(<|!(?=\[))")

_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
# A formula's dollars hug its text and touch no digit, which is what tells `$x$` from "$5 to $9".
_parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_labels=False, double_inline=True)


def _rule(*names: str) -> Callable[[Callable[[Token], str]], None]:
    def register(render: Callable[[Token], str]) -> None:
        for name in names:
            _parser.add_render_rule(name, lambda _self, tokens, index, *_: render(tokens[index]))

    return register


@_rule("fence", "code_block")
def _block(token: Token) -> str:
    return code_block(token.content, token.info.strip().partition(" ")[0], "margin:8px 0;border-radius:8px")


@_rule("code_inline")
def _code(token: Token) -> str:
    return style.tag("code", _INLINE_CODE, escape(token.content))


@_rule("image")
def _image(token: Token) -> str:
    return style.span(f"[image: {token.content or 'not loaded'}]", style.MUTED)


@_rule("math_inline")
def _formula(token: Token) -> str:
    return f"<span {_FORMULA}>\\({escape(token.content)}\\)</span>"


@_rule("math_block", "math_inline_double")
def _displayed_formula(token: Token) -> str:
    return f"<span {_FORMULA}>\\[{escape(token.content)}\\]</span>"


def render(text: str) -> str:
    """Markdown as HTML. An answer that is all JSON is shown as code."""
    if text.startswith(("{", "[")) and (pretty := _pretty_json(text)):
        return code_block(pretty, "json", f"margin:8px 0;border-radius:8px;{style.SCROLL}")
    tokens = _parser.parse(text)
    for token in _walk(tokens):
        if token.nesting == 1 and token.tag in _STYLES:
            token.attrSet(
                "style", ";".join(filter(None, (_STYLES[token.tag], str(token.attrGet("style") or ""))))
            )
        if token.type == "link_open":
            token.attrs.update(target="_blank", rel="noopener noreferrer")
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def settled_length(text: str) -> int:
    """How much of a growing text can no longer change its look: all but its last two blocks."""
    starts = [token.map[0] for token in _parser.parse(text) if token.level == 0 and token.map]
    return sum(map(len, _lines(text)[: starts[-2]])) if len(starts) > 2 else 0


def defuse(text: str) -> str:
    """The same Markdown for other renderers, with its HTML and images made plain text."""
    if "<" not in text and "![" not in text:
        return text
    fences = (token.map for token in _parser.parse(text) if token.type == "fence" and token.map)
    in_code = {number for start, end in fences for number in range(start, end)}

    def plain(match: re.Match[str]) -> str:
        return {"<": "&lt;", "!": "&#33;"}.get(match[2], match[0])

    return "".join(
        line if n in in_code else _CODE_SPAN.sub(plain, line) for n, line in enumerate(_lines(text))
    )


def _lines(text: str) -> list[str]:
    """As Markdown counts them."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def _walk(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _walk(token.children or ())


def _pretty_json(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return ""
