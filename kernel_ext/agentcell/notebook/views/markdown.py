"""The agent's Markdown. Its HTML stays text, and no image is loaded: an address can carry data out."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from agentcell.notebook.views import style
from agentcell.notebook.views.code import code_block
from agentcell.notebook.views.formulas import ADDRESS, VERBATIM, Formula, find_formulas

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
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
"""They enclose the number of a formula while Markdown is parsed. Unicode keeps them for such uses."""
_STAND_IN = re.compile(f"{_OPEN}[0-9]+{_CLOSE}")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_BOXES = {"[ ]": "☐", "[x]": "☑\ufe0e", "[X]": "☑\ufe0e"}
"""Characters, since a sanitiser may remove an `<input>`. The selector keeps a tick from being an emoji."""
_MARKUP = re.compile(rf"(?P<break>(?i:{_BREAK.pattern}))|(?P<markup><|!(?=\[))")
_ACTIVE = re.compile(f"{VERBATIM}|{_MARKUP.pattern}")
_DOLLAR = re.compile(rf"{VERBATIM}|{ADDRESS}|\\.|(?P<dollar>\$)")


def _read_break(state: StateInline, silent: bool) -> bool:
    if match := _BREAK.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("break_tag", "", 0).content = match[0]
        state.pos = match.end()
    return bool(match)


_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.inline.ruler.push("break_tag", _read_break)
_block_parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def _rule(*names: str) -> Callable[[Callable[[Token], str]], None]:
    def register(render: Callable[[Token], str]) -> None:
        for name in names:
            _parser.add_render_rule(name, lambda _self, tokens, index, *_: render(tokens[index]))

    return register


@_rule("fence", "code_block")
def _block(token: Token) -> str:
    if token.info.strip() == "math":
        return style.tag("p", _STYLES["p"], _formula(token.content.strip(), is_displayed=True))
    return code_block(token.content, token.info.strip().partition(" ")[0], "margin:8px 0;border-radius:8px")


@_rule("code_inline")
def _code(token: Token) -> str:
    return style.tag("code", _INLINE_CODE, escape(token.content))


@_rule("image")
def _image(token: Token) -> str:
    return style.span(f"[image: {token.content or 'not loaded'}]", style.MUTED)


@_rule("break_tag")
def _break(token: Token) -> str:
    return "<br>" if token.meta.get("in_table") else escape(token.content)


@_rule("text")
def _text(token: Token) -> str:
    def typeset(match: re.Match[str]) -> str:
        formula = token.meta.get("formulas", {}).get(match[0])
        return _formula(formula.tex, is_displayed=formula.is_displayed) if formula else ""

    return _STAND_IN.sub(typeset, escapeHtml(token.content))


def _formula(tex: str, *, is_displayed: bool) -> str:
    opening, closing = "[]" if is_displayed else "()"
    return f"<span {_FORMULA}>\\{opening}{escape(tex)}\\{closing}</span>"


def render(text: str) -> str:
    """Markdown as HTML. An answer that is all JSON is shown as code."""
    if text.startswith(("{", "[")) and (pretty := _pretty_json(text)):
        return code_block(pretty, "json", f"margin:8px 0;border-radius:8px;{style.SCROLL}")
    masked, formulas = _mask(text)
    tokens = _parser.parse(masked)
    for item, words, box in _tasks(tokens):
        if words.children and (first := words.children[0]).content.startswith(box):
            first.content = first.content.replace(box, _BOXES[box], 1)
            item.attrSet("style", "list-style-type:none" if item.markup in "-*+" else "")
    in_table = False
    for token in _walk(tokens):
        in_table = token.nesting == 1 if token.tag == "table" else in_table
        token.meta = {"formulas": formulas, "in_table": in_table}
        if token.type != "text":
            token.content = _unmask(token.content, formulas)
        if token.nesting == 1 and token.tag in _STYLES:
            token.attrSet(
                "style", ";".join(filter(None, (_STYLES[token.tag], str(token.attrGet("style") or ""))))
            )
        if token.type == "link_open":
            token.attrs.update(target="_blank", rel="noopener noreferrer")
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def settled_length(text: str) -> int:
    """How much of a growing text can no longer change its look: all but its last two blocks, or less.

    It ends at an empty line, since the blocks between two such lines may yet turn out to be one formula.
    """
    lines = _lines(text)
    masked, formulas = _mask(text)
    starts = [token.map[0] for token in _block_parser.parse(masked) if token.level == 0 and token.map]
    gaps, masked_gaps = (
        [number for number, line in enumerate(each, 1) if not line.strip(" \t\r\n")]
        for each in (lines, _lines(masked) if formulas else lines)
    )
    in_text = dict(zip(masked_gaps, gaps, strict=True))
    settled = [in_text[start] for start in starts[1:-1] if start in in_text]
    return sum(map(len, lines[: settled[-1]])) if settled else 0


def defuse(text: str) -> str:
    """The same Markdown for other renderers, with its HTML and images made plain text.

    Its formulas stand between dollars, and other dollars are escaped if they could be taken for a pair.
    """
    if not re.search(r"[<\[$\\]", text):
        return text
    masked, formulas = _mask(text)
    tokens, lines = _block_parser.parse(masked), _lines(masked)
    fenced, indented, tables = (_line_numbers(tokens, kind) for kind in ("fence", "code_block", "table_open"))
    for _, words, box in _tasks(tokens):
        if words.map:
            lines[words.map[0]] = lines[words.map[0]].replace(box, _BOXES[box], 1)
    has_pairs, spans_are_clear = text.count("$") + len(formulas) > 1, True
    for number, line in enumerate(lines):
        if number in fenced or not line.strip(" \t\n"):
            spans_are_clear = True
            continue
        # A span of code may go on in the next line, and ends with its cell. What looks like one then is none.
        cells = re.split(r"(?<!\\)\|", line) if number in tables else [line]
        spans_are_clear &= not any("`" in re.sub(VERBATIM, "", cell) for cell in cells)
        line = _defuse_line(line, _ACTIVE if spans_are_clear else _MARKUP, in_table=number in tables)
        if has_pairs and number not in indented:
            line = _DOLLAR.sub(lambda match: r"\$" if match["dollar"] else match[0], line)
        lines[number] = line
    return _unmask("".join(lines), formulas)


def _defuse_line(line: str, pattern: re.Pattern[str], *, in_table: bool) -> str:
    def plain(match: re.Match[str]) -> str:
        if match["break"]:
            return "<br>" if in_table else f"&lt;{match[0][1:]}"
        return {"<": "&lt;", "!": "&#33;"}.get(match["markup"], match[0])

    return pattern.sub(plain, line)


def _mask(text: str) -> tuple[str, dict[str, Formula]]:
    """The text with a stand-in for each formula outside its code, and the formulas by their stand-ins."""
    text = re.sub(f"[{_OPEN}{_CLOSE}]", "\ufffd", re.sub(r"\r\n?", "\n", text))
    if not re.search(r"\$|\\[(\[]|\\begin", text):
        return text, {}
    code = _line_numbers(_block_parser.parse(text), "fence", "code_block")
    pieces: list[str] = []
    formulas: dict[str, Formula] = {}
    kept = end = 0
    for is_code, lines in groupby(enumerate(_lines(text)), key=lambda line: line[0] in code):
        start, end = end, end + sum(len(line) for _, line in lines)
        for formula in () if is_code else find_formulas(text, start, end):
            formulas[stand_in := f"{_OPEN}{len(formulas)}{_CLOSE}"] = formula
            pieces += text[kept : formula.start], stand_in
            kept = formula.end
    return "".join([*pieces, text[kept:]]), formulas


def _unmask(text: str, formulas: dict[str, Formula]) -> str:
    return _STAND_IN.sub(lambda match: formulas[match[0]].markdown if match[0] in formulas else "", text)


def _line_numbers(tokens: Sequence[Token], *kinds: str) -> set[int]:
    return {number for token in tokens if token.type in kinds and token.map for number in range(*token.map)}


def _tasks(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, str]]:
    """Each list item that begins with a box: the item, its words, and the box as it is written."""
    for item, paragraph, words in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_item = (item.type, paragraph.type) == ("list_item_open", "paragraph_open")
        if is_item and words.content[:3] in _BOXES and not words.content[3:4].strip():
            yield item, words, words.content[:3]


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
