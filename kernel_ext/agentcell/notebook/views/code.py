"""Code, diffs and program output as HTML, with nothing in them able to hide."""

import re
import unicodedata
from html import escape

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype
from pygments.util import ClassNotFound

from agentcell.driver import Part
from agentcell.notebook.views import style

_MAX_HIGHLIGHTED = 50_000
_LANGUAGES = {
    "text/x-python": "python",
    "text/x-shellscript": "bash",
    "application/json": "json",
    "text/x-diff": "diff",
    "text/x-sql": "sql",
}
_COLOURS = (
    (Token.Comment, style.GREY),
    (Token.Keyword, style.PURPLE),
    (Token.Operator.Word, style.PURPLE),
    (Token.String, style.GREEN),
    (Token.Number, style.AMBER),
    *(
        (kind, style.BLUE)
        for kind in (Token.Name.Builtin, Token.Name.Function, Token.Name.Class, Token.Name.Tag)
    ),
)
_DIFF_LINES = {
    "+": "background-color:rgba(46,160,67,0.18)",
    "-": "background-color:rgba(248,81,73,0.18)",
    "@": f"color:{style.BLUE}",
}
_NOT_PLAIN = re.compile(r"[^\t\n -~]")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\][^\x07\x1b]*(\x07|\x1b\\))")


def reveal(text: str) -> str:
    """Spell out the characters that show as nothing, reorder text, or pass for a space."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        hidden = unicodedata.category(character)[0] in "CZ" or character in _BLANK_LETTERS
        return (
            f"⟨U+{ord(character):04X}⟩"
            if hidden or "VARIATION" in unicodedata.name(character, "")
            else character
        )

    return _NOT_PLAIN.sub(spell, text)


def printable(output: str) -> str:
    """Output as a terminal would leave it: without colour codes, and with only the last of a redrawn line."""
    lines = _TERMINAL_CODES.sub("", _without_left_lines(output)).split("\n")
    text = "\n".join(_backspaced(line.rstrip("\r").rpartition("\r")[2]) for line in lines)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def _without_left_lines(output: str) -> str:
    """Drop each line from which the cursor goes up again, as it does from an inner progress bar."""
    first, *pieces = output.split("\x1b[A")
    lines = first.split("\n")
    for piece in pieces:
        if len(lines) > 1:
            lines.pop()
        lines[-1:] = f"{lines[-1]}{piece}".split("\n")
    return "\n".join(lines)


def _backspaced(line: str) -> str:
    kept, *pieces = line.rstrip("\b").split("\b")
    for piece in pieces:
        kept = kept[:-1] + piece
    return kept


def language(part: Part) -> str:
    return _LANGUAGES.get(part.mime, "")


def code_block(code: str, language: str, extra_style: str = "") -> str:
    """All of the code, highlighted if its language is known."""
    code = reveal(code).removesuffix("\n")
    html = _diff(code) if language == "diff" else _highlight(code, language)
    return style.tag("pre", f"{style.PRE};background-color:{style.SURFACE};{extra_style}", html)


def _diff(diff: str) -> str:
    lines = diff.split("\n")
    if len(lines) > 2 and lines[0].startswith("--- ") and lines[1].startswith("+++ "):
        lines[:2] = [f"@ {lines[1][4:]}"] if lines[0][4:] == lines[1][4:] else lines[:2]
    return "".join(
        style.span(f"{line}\n", f"display:block;{_DIFF_LINES.get(line[:1], '')}") for line in lines
    )


def _highlight(code: str, language: str) -> str:
    lexer = _lexer(language) if len(code) <= _MAX_HIGHLIGHTED else None
    if lexer is None:
        return escape(code)
    pieces = []
    for _, kind, text in lexer.get_tokens_unprocessed(code):
        colour = next((colour for family, colour in _COLOURS if is_token_subtype(kind, family)), None)
        pieces.append(style.span(text, f"color:{colour}") if colour else escape(text))
    return "".join(pieces)


def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language) if language else None
    except ClassNotFound:
        return None
