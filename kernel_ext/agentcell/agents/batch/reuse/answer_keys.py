"""The digests under which a batch's answers are stored. They stand for all that decides an answer.

Format 1 knows tools by their names alone, and mentions by their descriptions. It remains the format of a
batch that has neither. Any other has format 2, which adds the versions of what it depends on.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import NamedTuple

from agentcell.agents.batch.row_config import RowConfig

_WAYS_THERE = ("model", "base_url", "credentials", "executable")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]+")


class Question(NamedTuple):
    """The digests of all that decides an answer besides its row."""

    digest: str
    in_format_1: str


def question_of(row_config: RowConfig, dependencies: Mapping[str, str]) -> Question:
    """Return the digests of what is asked, given the versions of its dependencies. This can block."""
    first = digest_of(1, *_facts(row_config, str))
    if not dependencies:
        return Question(first, first)
    return Question(digest_of(2, dependencies, *_facts(row_config, _lasting_words)), first)


def row_key(question: str, content: str) -> str:
    return hashlib.sha256(f"{question}{content}".encode()).hexdigest()


def digest_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def _facts(row_config: RowConfig, read_attached: Callable[[str], object]) -> list[object]:
    """Return what both formats hold. It is stored, so the list is explicit."""
    driver, options, request = row_config.driver, row_config.options, row_config.request
    parts = (part for attachment in request.attachments for part in attachment.parts)
    settings = {
        field.name: value
        for field in fields(driver)
        if field.name not in _WAYS_THERE and (value := getattr(driver, field.name)) != field.default
    }
    return [
        [request.asked, *([read_attached(part.text), part.base64] for part in parts)],
        options.instructions,
        row_config.output and row_config.output.schema,
        [driver.spec.name, row_config.model, row_config.address, settings],
        row_config.toolbox and sorted(tool["name"] for tool in row_config.toolbox.listing),
        *([] if options.effort is None else [options.effort]),  # Answers stored without one keep their keys.
    ]


def _lasting_words(description: str) -> list[str]:
    """Return a mention's words without what differs between kernels: addresses, and the order of sets."""
    return sorted(re.findall(r"\w+|\S", _ADDRESS.sub("", description)))
