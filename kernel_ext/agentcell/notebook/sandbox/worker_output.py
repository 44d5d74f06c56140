"""The way of a step's outputs out of the sandbox. Charts become pictures here, since no script may leave."""

import base64
import json
import os
import queue
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any, BinaryIO

from agentcell._text import cut_middle
from agentcell.notebook.data import UNDRAWN, bundle_parts
from agentcell.notebook.data.pictures.charts import charts_in_html, find_chart
from agentcell.notebook.replay.recordings import WORDING
from agentcell.notebook.steps.areas import Bundle
from agentcell.notebook.steps.capture import Capture

Message = dict[str, Any]

_MAX_WAITING = 1000
_MAX_CHARACTERS = 500_000
_MAX_HTML_CHARACTERS = 2_000_000
_FORMS = ("text/plain", "text/markdown", "text/latex", "application/json")
_RULE = re.compile(r"((?:#[\w-]+,?\s*)+)\{([^{}]*)\}")


class Outbox:
    """The messages for the kernel. A thread of its own writes them, so an interrupt tears none."""

    def __init__(self, sink: BinaryIO) -> None:
        self._waiting: queue.Queue[Message] = queue.Queue(_MAX_WAITING)
        self.put = self._waiting.put
        threading.Thread(target=self._write, args=(sink,), daemon=True).start()

    def _write(self, sink: BinaryIO) -> None:
        try:
            while True:
                batch = [self._waiting.get() for _ in range(max(1, self._waiting.qsize()))]
                sink.writelines(json.dumps(each, default=str).encode() + b"\n" for each in _joined(batch))
                sink.flush()
        finally:
            os._exit(1)  # Or the kernel would wait until the limit of time.


class ForwardedCapture(Capture):
    """A capture that passes all on to the kernel's capture of the same step."""

    def __init__(self, shell: Any, outbox: Outbox, step: str) -> None:
        super().__init__(shell, None, None, WORDING)
        self._outbox, self._step = outbox, step

    def _send(self, kind: str, **fields: object) -> None:
        self._outbox.put({"step": self._step, "kind": kind, **fields})

    def write(self, stream: str, text: str) -> int:
        length = super().write(stream, text)
        self._send(stream, text=cut_middle(text, _MAX_CHARACTERS))
        return length

    def tell(self, text: str, mime: str = "") -> None:
        self._send("note", text=text)

    def fail(self, report: str, mime: str = "") -> None:
        self._send("error", text=cut_middle(report, _MAX_CHARACTERS))

    def publish(
        self, data: Bundle, *more: Any, transient: Any = None, update: bool = False, **_: Any
    ) -> None:
        super().publish(data, transient=transient, update=update)
        id = str((transient or {}).get("display_id") or "")
        for number, bundle in enumerate(_without_scripts(data)):
            if UNDRAWN in bundle:
                self._send("undrawn", text=bundle[UNDRAWN])
            else:
                self._send("update" if update else "display", data=bundle, text=id and f"{id}-{number}")

    def clear(self, wait: bool = False) -> None:
        super().clear(wait)
        self._send("clear", wait=bool(wait))


def _joined(messages: list[Message]) -> list[Message]:
    """Messages, with each run of prints as one."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else {}
        is_text = message["kind"] in ("stdout", "stderr") and len(last.get("text", "")) < _MAX_CHARACTERS
        if is_text and (last.get("kind"), last.get("step")) == (message["kind"], message["step"]):
            last["text"] += message["text"]
        else:
            joined.append(message)
    return joined


def _without_scripts(bundle: Bundle) -> Iterator[Bundle]:
    """A display in the forms that the kernel lets through. HTML with pictures becomes several."""
    html = str(bundle.get("text/html", ""))
    has_pictures = any(mime.startswith("image/") for mime in bundle) or re.search("<svg|data:image/", html)
    if not (has_pictures or find_chart(bundle) or charts_in_html(html)):
        forms = {mime: bundle[mime] for mime in _FORMS if mime in bundle}
        yield _shortened(forms) | (
            {"text/html": _inline_styles(html)} if 0 < len(html) <= _MAX_HTML_CHARACTERS else {}
        )
        return
    parts = bundle_parts(bundle)
    words = "\n".join(part.text for part in parts if part.text)
    pictures = [{part.mime: base64.b64encode(part.data).decode()} for part in parts if part.data]
    is_chart = not html or bool(charts_in_html(html) or find_chart(bundle))
    if any(part.mime == UNDRAWN for part in parts):
        yield {UNDRAWN: words}
    elif words and not (pictures and is_chart):
        yield {"text/plain": words}
    yield from ({**each, "text/plain": str(bundle.get("text/plain") or words)[:200]} for each in pictures)


def _shortened(forms: Mapping[str, Any]) -> dict[str, Any]:
    return {mime: cut_middle(x, _MAX_CHARACTERS) if isinstance(x, str) else x for mime, x in forms.items()}


def _inline_styles(html: str) -> str:
    """Put the colours of a styled table into its cells. No style sheet gets out."""
    styles: defaultdict[str, str] = defaultdict(str)
    for ids, rules in _RULE.findall(html.partition("</style>")[0]) if "</style>" in html else ():
        for id in re.findall(r"[\w-]+", ids):
            styles[id] += rules
    return re.sub(r' id="([\w-]+)"', lambda id: f' style="{escape(styles[id[1]])}"', html) if styles else html
