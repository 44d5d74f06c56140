"""The mask for a report that will be shared. It takes out what may tell of the user or their company.

An error may quote anything, so all that looks like a key, a path or an address goes, known or not.
"""

import getpass
import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from agentcell.agents.providers import load_driver
from agentcell.errors import AgentcellError
from agentcell.workcell.credentials import Access, find_access
from agentcell.workcell.redaction import MASK, Redactor

_LONGEST_LINE = 600
_SHAPES = (
    ("[address]", r"""\b[a-z][a-z\d+.-]*://[^\s"'<>]*[^\s"'<>.,;)]"""),
    # The name of a folder may hold spaces.
    ("[path]", r"""(?:(?<![\w/])~?/|\b[a-z]:\\|\\\\)(?:[^\n/\\:"'`,()]*[/\\])*[^\s:"'`,()]*[^\s:"'`,().]"""),
    (MASK, r"\barn:aws\S+|\bprojects/\S+|\b\d{12}\b"),  # An account in a cloud
    (MASK, r"\b(?:sk|org|proj|gh[opsu])[-_][\w*.-]{6,}"),  # A key, even in part, or an organisation
    ("[address]", r"(?:[\w.+-]+@)?\b(?:[a-z\d-]+\.)+[a-z]{2,}\b(?::\d+)?"),
    ("[address]", r"(?:\b\d{1,3}(?:\.\d{1,3}){3}\b|\[[\da-f]*:[\da-f:]+\])(?::\d+)?"),
    (MASK, r"\b(?=[\w+=]*\d)[\w+=]{20,}|\b[\da-f-]{36}\b"),  # Any other key or id
)


class ReportMask:
    """The mask for a report, which knows the keys and addresses of its providers."""

    def __init__(self, *accesses: Access) -> None:
        credentials = [access.credential for access in accesses if access.credential]
        keys = [key for credential in credentials for key in (credential.value, credential.renewal)]
        urls = [access.base_url or "" for access in accesses]
        self._keys = Redactor(keys)
        names = {*keys, *_own_names(), *_parts_of_urls(*urls, *os.environ.values())}
        self._names = sorted(filter(None, names), key=len, reverse=True)

    def line(self, text: str) -> str:
        """Return the text as one masked line."""
        text = self._keys.text(text)
        if Path.home().name:
            text = text.replace(str(Path.home()), "/home")
        text = " ".join(text.split())[: 4 * _LONGEST_LINE]  # Masks shorten it.
        for mask, shape in _SHAPES:
            text = re.sub(shape, mask, text, flags=re.IGNORECASE)
        for name in self._names:
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", MASK, text, flags=re.IGNORECASE)
        return text[:_LONGEST_LINE]


def mask_for(providers: Iterable[str]) -> ReportMask:
    accesses = []
    for name in providers:
        with suppress(AgentcellError):  # The report will say so.
            accesses.append(find_access(load_driver(name)))
    return ReportMask(*accesses)


def _own_names() -> Iterator[str]:
    yield platform.node()
    with suppress(KeyError, OSError):  # A container's user may have no name.
        yield getpass.getuser()


def _parts_of_urls(*texts: str) -> Iterator[str]:
    """Yield the hosts and logins in those that are URLs. A company's host may be a single word."""
    for text in texts:
        with suppress(ValueError):
            url = urlsplit(text)
            yield from filter(None, (url.hostname, url.username, url.password))
