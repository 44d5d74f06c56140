"""The columns whose order as text would mislead: numbers and dates that were read as text, and mixtures."""

import numbers
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentcell._libraries import is_a

SAMPLE = 1000
NUMBER = re.compile(r"\s*[-+\u2212(]?[$€£¥]? ?-?(\d[\d,.' \xa0]*|\.\d+)([eE][-+]?\d+)? ?[%$€£)kKM]?\s*")
"""As a spreadsheet may write it."""

_DATE = re.compile(r"\s*(\d\d?[-/. ]+(\d\d?|[^\W\d]{3,9})[-/., ]+\d{2,4}|[^\W\d]{3,9} \d\d?, \d{4})\b.*")
_UNPADDED_DATE = re.compile(r"\d{4}([-/.]\d\b.*|[-/.]\d\d[-/.]\d\b.*)")
_WHOLE = re.compile(r"0|-?[1-9]\d*")
_MIXED = ("mixed", "mixed-integer", "unknown-array")


@dataclass(frozen=True)
class Disguise:
    """What a column of text really holds.

    Attributes:
        words: How it is named to a model.
        width: The number of digits, if all its values have as many. Those are in order as text too.
        is_plain: Whether each of its numbers is written as Python writes an integer.
    """

    words: str
    width: int | None = None
    is_plain: bool = False


def disguise_of(sample: Sequence[object]) -> Disguise | None:
    """Judge a column by some of its values. A few notes such as `n/a` among them do not count."""
    texts = {each for each in sample if isinstance(each, str)}
    numeric = [each for each in texts if NUMBER.fullmatch(each)]
    dates = [each for each in texts if _DATE.fullmatch(each)]
    if 2 * len(dates) > len(texts) or any(map(_UNPADDED_DATE.fullmatch, texts)):
        return Disguise("dates as text")
    if not numeric or 2 * len(numeric) < len(texts):
        return None
    widths = {len(each) if each.isdecimal() else None for each in texts}
    is_plain = all(map(_WHOLE.fullmatch, numeric))
    return Disguise("numbers as text", widths.pop() if len(widths) == 1 else None, is_plain)


def mixture_of(column: Any) -> str:
    """Name the kinds of value in a pandas column of Python objects, unless they have a type in common."""
    if not (is_a(column, "pandas.Series") and column.dtype == "object"):
        return ""
    pandas = sys.modules["pandas"]
    if pandas.api.types.infer_dtype(column) not in _MIXED:
        return ""
    kinds = Counter[str]()
    for kind, count in Counter(map(type, column.dropna())).items():
        is_number = kind is not bool and issubclass(kind, numbers.Number)
        kinds["numeric" if is_number else "text" if issubclass(kind, str) else kind.__name__[:30]] += count
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(4))
    return f"mixed ({counts})" if len(kinds) > 1 else ""
