r"""The formulas in a reply, however they are spelt, told apart from prices and escaped brackets.

They are found before the Markdown is parsed, as Jupyter finds them. A parser would take the `|` of `P(A|B)`
for the end of a table's cell, and a line that begins with `-` or `=` for a list or a heading. No formula
reaches across an empty line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_BLOCKS = r"(?:equation|align|alignat|flalign|gather|multline|eqnarray)\*?"
"""The environments that stand by themselves. The others belong inside a formula."""
_ENVIRONMENTS = rf"{_BLOCKS}|aligned|alignedat|gathered|split|[dr]?cases|array|(?:[pbBvV]|small)?matrix"
_CHARACTER = r"(?:\\[^\n]|[^\\`\n]|\\?\n(?![ \t>]*\n))"

VERBATIM = r"(?<![`\\])(?P<ticks>`+)(?!`)[^\n]+?(?<!`)(?P=ticks)(?!`)"
"""A span of code."""
ADDRESS = r"\]\([^\s()]*\)|https?://[!-~]+"

# No body goes past the next opening of its own kind, so the search takes linear time.
_SCAN = re.compile(
    rf"""{VERBATIM} | {ADDRESS}
    | \\\( (?P<round> (?:(?!\\[()]){_CHARACTER})+ ) \\\)
    | \\\[ (?P<square> (?:(?!\\[\[\]]){_CHARACTER})+ ) \\\]
    | (?P<environment> \\begin\{{(?P<name>{_ENVIRONMENTS})\}}
        (?:(?!\\(?:begin|end)\{{(?P=name)\}}){_CHARACTER})* \\end\{{(?P=name)\}} )
    | \\.
    | \$\$ (?P<double> (?:(?!\$\$){_CHARACTER})+ ) \$\$(?!\$)
    | \$ (?P<symbol> \\[A-Za-z]+ | [\^_](?:\w|\{{[-+\w]+\}}) ) \$
    | (?<![0-9])\$ (?P<single> (?:(?!\$){_CHARACTER})+ ) \$(?![0-9])
    | \$\$+""",
    re.VERBOSE,
)
_TEX = re.compile(r"\\[A-Za-z]|\^|_\{|\b[A-Za-z]_\w")
_OPERATOR = re.compile(r"[=<>+≤≥≈±×]")  # noqa: RUF001 - It is the sign of multiplication.
_RELATION = re.compile(r"=|[^\W\d]\s*[<>≤≥≈]")
_PROSE = re.compile(r"[^\W\d_]{2,}[,.;:]?\s+[^\W\d_]{2,}|[\u3000-\u9fff\uac00-\ud7af\uff0c]|\\[_*]")
_WORD = re.compile(r"\b[^\W\d_A-Z]{4,}\b(?!\()")
_COMMENT = re.compile(r"(?<![\\\d])%.*\n")


@dataclass(frozen=True)
class Formula:
    """A formula, and where it stands in a text. Its `tex` is on one line, and has no delimiters."""

    start: int
    end: int
    tex: str
    is_displayed: bool
    is_in_table: bool = False

    @property
    def markdown(self) -> str:
        """The spelling that most renderers know, with nothing that another could take for HTML or a cell."""
        tex = self.tex.replace("<", r"\lt ").replace("![", "! [")
        if self.is_in_table:
            tex = tex.replace("|", r"\vert ")
        if re.fullmatch(rf"\\begin\{{({_BLOCKS})\}}.*\\end\{{\1\}}", tex):
            return tex
        dollars = "$$" if self.is_displayed else "$"
        return f"{dollars}{tex.strip()}{dollars}"


def find_formulas(text: str, start: int, end: int) -> Iterator[Formula]:
    """The formulas in a stretch of text that holds no block of code, and whose lines end in a line feed."""
    while match := _SCAN.search(text, start, end):
        start, spelling = match.end(), match.lastgroup
        if spelling in (None, "ticks"):
            continue
        before = text[max(0, match.start() - 1000) : match.start()].rpartition("\n")[2]
        is_in_table = before.lstrip(" \t>").startswith("|")
        body = match[spelling]
        if before.lstrip().startswith(">"):
            body = re.sub(r"\n[ \t]*(?:> ?)+", "\n", body)
        after = text[start : start + 1]
        if _is_formula(spelling, body, before, after) and not (is_in_table and "\n" in body):
            tex = re.sub(r"(?<!\\)%", r"\\%", _COMMENT.sub(" ", body)).replace("\n", " ").strip()
            tex = tex.replace(r"\|", "|") if is_in_table else tex
            is_displayed = spelling not in ("round", "symbol", "single")
            yield Formula(match.start(), start, tex, is_displayed, is_in_table)
        else:  # Its closing dollar may open a formula.
            start = match.start(spelling)


def _is_formula(spelling: str, body: str, before: str, after: str) -> bool:
    has_tex = bool(_TEX.search(body))
    has_signs = has_tex or bool(_OPERATOR.search(body))
    is_padded = body[0].isspace() and body[-1].isspace()
    follows_word = before[-1:].isascii() and before[-1:].isalnum()
    if not body.strip():
        return False
    match spelling:
        case "round":  # Not `file\(s\)` or `\(see below\)`.
            return has_signs or not (follows_word or _PROSE.search(body) or _WORD.search(body))
        case "square":  # Not `\[1\]` or `rows\[i + 1\]`.
            is_sum = has_signs and not follows_word and not _PROSE.search(body)
            return has_tex or is_sum or (is_padded and (has_signs or not _PROSE.search(body)))
        case "double":  # Not the price ranges `$$` and `$$$`.
            return has_signs or not (_PROSE.search(body) or re.match(r"\s*([|,/)$]|(or|to|and)\s)", body))
        case "single" if after.isascii() and after.isalpha() and (follows_word or body[-1] in "+-*="):
            return False  # As in `df$a + df$b` or `$A1+$B1`.
        case "single":
            return _is_between_dollars(body, before, has_tex=has_tex, is_padded=is_padded)
    return True


def _is_between_dollars(body: str, before: str, *, has_tex: bool, is_padded: bool) -> bool:
    """Whether two dollars enclose a formula, and are not those of two prices or of shell variables."""
    if is_padded:  # Not `5 $ or 9 $`.
        is_sum = _RELATION.search(body) and not _PROSE.search(body) and "\n" not in body
        is_letter = len(body.strip()) == 1 and body.strip().isalpha()
        return bool(has_tex or is_sum or is_letter) and not before.rstrip()[-1:].isdigit()
    if body[0].isspace() or body[-1].isspace() or body[0] in ")/," or body == "|":
        return False
    if has_tex:
        return True
    is_price = body[0].isdigit() and re.search(r"\||\s[^\W\d_]{2}|\*\*", body)
    is_unfinished = body[-1] in "(/:~–—"  # noqa: RUF001 - They are dashes.
    return not (is_price or is_unfinished or "\n" in body or (_PROSE.search(body) and "=" not in body))
