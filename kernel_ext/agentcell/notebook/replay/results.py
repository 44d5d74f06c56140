"""The comparison of a step's result with its recording, leaving aside what differs between equal runs."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from agentcell.driver import Part
from agentcell.notebook.data import UNDRAWN
from agentcell.notebook.steps.capture import STDERR, STDOUT, TRACEBACK
from agentcell.notebook.tracing.names import CLOCK
from agentcell.notebook.tracing.products import leaves_order_open
from agentcell.notebook.views.code import printable
from agentcell.notebook.views.html import CHANGE_REPORT

_SHOWN_LINES = 12
_SHOWN_CHARACTERS = 160
_ALWAYS = re.compile(
    r"""(?xm)
    (?<=\bat\ )0x[0-9a-fA-F]{6,}\b | \b0x[0-9a-fA-F]{6,16}(?=[^<>\n]*>) # Addresses
    | \bDate:\s+(\w{3},\ \d\d\ \w{3}\ \d{4}|\d{4}-\d\d-\d\d\ \d\d:\d\d(?=\s\s|\ [A-Z])) # statsmodels
    | \bTime:\s\s+\d\d:\d\d:\d\d
    | ^(CPU\ times|Wall\ time):.* | ^.*\ per\ loop\ \(mean.* # IPython
    | \[(\d+:)?\d\d:\d\d[^]\n]*(/s|s/\w+)\b # tqdm
    | ^\d{4}-\d\d-\d\d\ \d\d:\d\d:\d\d,\d{3}(?=[\ :]) # logging
    | (?<![a-z])(fit|score)_time\W*(array\(\[[^]]*\]|[\d.e\ -]+) | total\ time=.* # scikit-learn
    """
)
_OF_THE_CLOCK = re.compile(
    r"""(?xi)
    \d{4}-\d\d-\d\d([\ T]\d\d:\d\d(:\d\d)?(\.\d+)?)? | \b\d+:\d\d:\d\d(\.\d+)?
    | [\d.]+(e-\d+)?\s*([mµun]?s|secs?|(milli)?seconds?)\b
    | \b(elapsed|took|time|duration|runtime|seconds)\W{1,4}[\d.]+(e-\d+)?
    """
)
_TIMING_COLUMN = re.compile(r"(?<=\s)\s(mean_|std_)?(fit|score)_time(?=\s\s+[a-z.\\]|$)")
_LONG_NUMBER = re.compile(r"\b\d+\.\d{9,}")
_SET = re.compile(r"\{([^{}:\n]+)\}")


def difference(old: Sequence[Part], new: Sequence[Part], code: str) -> str:
    """The lines in which two results of this code differ, as a short diff. Empty if there are none."""
    before, after = _lines(old), _lines(new)
    keys = [[_comparable(line, code) for line in "\n".join(each).split("\n")] for each in (before, after)]
    whole = [_comparable("\n".join(each), code) for each in (before, after)]
    if whole[0] == whole[1] or (leaves_order_open(code) and _unordered(keys[0]) == _unordered(keys[1])):
        return ""
    lines: list[str] = []
    for how, start, end, new_start, new_end in difflib.SequenceMatcher(None, keys[0], keys[1]).get_opcodes():
        if how != "equal":
            lines += (f"- {line}" for line in before[start:end][: _SHOWN_LINES // 2])
            lines += (f"+ {line}" for line in after[new_start:new_end][: _SHOWN_LINES // 2])
    return "\n".join(line[:_SHOWN_CHARACTERS] for line in islice(lines, _SHOWN_LINES))


def _lines(parts: Sequence[Part]) -> list[str]:
    """A result's lines, without pixels, warnings, its change report and the paths of a traceback.

    Printed text comes first and as one, which is how version 1 recorded it. A chart is the same whether or
    not this machine can draw it.
    """
    texts = ["".join(part.text for part in parts if part.mime == STDOUT)]
    for part in parts:
        if part.mime.startswith(("image/", UNDRAWN)):
            texts.append("[a picture]")
        elif part.mime == TRACEBACK:
            texts.append(part.text.strip().rpartition("\n")[2])
        elif part.mime not in (STDOUT, STDERR, CHANGE_REPORT):
            texts.append(part.text)
    return [line for text in texts for line in _without_timings(printable(text)) if line.strip()]


def _without_timings(text: str) -> Iterator[str]:
    """A text's lines, without scikit-learn's columns of seconds. pandas sets them flush right."""
    columns: list[tuple[int, int]] = []
    for line in text.split("\n"):
        columns = [each.span() for each in _TIMING_COLUMN.finditer(line)] or (columns if line.strip() else [])
        for start, end in columns:
            line = line[:start] + re.sub(r"[\d.]", "·", line[start:end]) + line[end:]
        yield line


def _comparable(text: str, code: str) -> str:
    """A time in the data counts. So only code that reads the clock has all of its times left aside."""
    text = _ALWAYS.sub("…", text)
    text = _OF_THE_CLOCK.sub("…", text) if CLOCK.search(code) else text
    text = _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.10g}", text)
    text = _SET.sub(lambda members: f"{{{', '.join(sorted(members[1].split(', ')))}}}", text)
    return re.sub(r"[^\S\n]+", " ", text)


def _unordered(lines: Sequence[str]) -> list[list[str]]:
    """Lines in any order. So are the items of a list, if it has only names, as one made of a set does."""
    return sorted(
        sorted(re.split(r"[][]|, ", row)) if re.fullmatch(r"[^[]*\[('[^']*',? ?)+\]", row) else [row]
        for row in _unnumbered(lines)
    )


def _unnumbered(lines: Sequence[str]) -> Iterator[str]:
    """Lines without the numbers that count a table's rows from 0. Any other number is a result."""
    count = 0
    for line in lines:
        number, _, rest = line.partition(" ")
        is_counted = bool(rest) and number in ("0", str(count))
        count = int(number) + 1 if is_counted else 0
        yield rest if is_counted else line
