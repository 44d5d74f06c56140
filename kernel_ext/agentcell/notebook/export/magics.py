"""IPython's common magics and shell commands, written as plain Python."""

import ast
import re
from collections.abc import Collection

from IPython.utils.text import DollarFormatter

from agentcell.notebook.export.source import Magic, Source, comment, names_read, without_timing

_FOR_THE_SESSION = {
    *("autoreload", "aimport", "colors", "config", "history", "ls", "lsmagic", "matplotlib", "pdb", "pdoc"),
    *("pinfo", "pinfo2", "precision", "psearch", "pwd", "timeit", "who", "whos", "xmode"),
    *("conda", "mamba", "micromamba", "pip", "uv"),
    *("html", "HTML", "javascript", "js", "latex", "markdown", "svg"),
}
"""They show something or set the session up, and change no variable."""


def plain_python(code: str, variables: Collection[str]) -> str:
    """Code without magics. One that has no plain form is left as a call of `get_ipython()`.

    `variables` are the names that the notebook has defined, which a shell command may refer to.
    """
    source = without_timing(code)
    source.text = source.python
    changes = {}
    for statement, magic in source.magics():
        if (plain := _plain(magic, source.assignment(statement), variables)) is not None:
            changes[statement] = plain
    return source.replace(changes)


def _plain(magic: Magic, assignment: str, variables: Collection[str]) -> str | None:
    line = _expanded(magic.line.strip(), variables)
    match magic:
        case Magic("time", code, None) if Source(code).is_valid:
            return assignment + plain_python(code, variables)
        case Magic("!!"):
            return f"import subprocess\n{assignment}subprocess.getoutput({line}).splitlines()"
        case _ if assignment:
            return None
        case Magic("!"):
            return f"import subprocess\nsubprocess.run({line}, shell=True);"
        case Magic("bash" | "sh" as shell, "", str(body)):
            return f"import subprocess\nsubprocess.run([{shell!r}], input={body!r}, text=True, check=True);"
        case Magic("writefile", path, str(body)) if _is_one_word(path):
            return f'import pathlib\npathlib.Path({line}).expanduser().write_text({body!r}, "utf-8");'
        case Magic("cd", path) if _is_one_word(path):
            return f"import os\nos.chdir(os.path.expanduser({line}));"
        case Magic("env", setting) if found := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", setting.strip()):
            return f"import os\nos.environ[{found[1]!r}] = {_expanded(found[2], variables)}"
        case Magic(name, text, body) if name in _FOR_THE_SESSION or (name, text) == (
            "load_ext",
            "autoreload",
        ):
            return comment(f"%{name} {text}" if body is None else f"%%{name} {text}\n{body}")
    return None


def _is_one_word(text: str) -> bool:
    return bool(re.fullmatch(r"""[^\s"'-][^\s"']*""", text.strip()))


def _expanded(text: str, variables: Collection[str]) -> str:
    """An expression for a magic's line. IPython fills in `{name}` and `$name`, unless any of them fails."""
    try:
        pieces = list(DollarFormatter().parse(text))
        fields = [f"{field}:{form}" if form else field for _, field, form, _ in pieces if field is not None]
        names = set().union(*(names_read(ast.parse(field.strip(), mode="eval")) for field in fields))
    except (ValueError, SyntaxError):
        return repr(text)
    if not names <= {*variables}:
        return repr(text)
    if not fields:
        return repr("".join(literal for literal, *_ in pieces))
    template = "".join(
        re.sub("[{}]", r"\g<0>\g<0>", each[0]) + "{}" * (each[1] is not None) for each in pieces
    )
    return f"{template!r}.format({', '.join(fields)})"
