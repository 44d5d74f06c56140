"""The widget that holds the outputs of one turn of a chat."""

from collections import defaultdict
from typing import Any

from ipywidgets import Output, VBox  # type: ignore[import-untyped]

from agentcell.notebook.steps.areas import BatchingArea, Bundle
from agentcell.notebook.steps.step_output import TextEnds

_MAX_STRETCHES = 200
"""Of printed text between two displays. Later text of either stream joins the last stretch."""


class OutputBox(BatchingArea):
    """An output area in a widget. Each output has a widget of its own, so a change redraws no other."""

    def __init__(self) -> None:
        super().__init__()
        self.widget = VBox().add_class("agentcell-outputs")
        self._displays: defaultdict[str | None, list[Any]] = defaultdict(list)
        self._stretches: list[tuple[str, TextEnds, Any]] = []

    def display(self, data: Bundle, metadata: Bundle, id: str | None, *, update: bool) -> None:
        outputs = ({"output_type": "display_data", "data": dict(data), "metadata": dict(metadata)},)
        with self._lock:
            if not update:
                self._stretches = []
                self._displays[id].append(self._add(outputs))
            for widget in self._displays[id] if id else ():
                widget.outputs = outputs

    def _print(self, stream: str, text: str) -> None:
        stretches = self._stretches
        if not stretches or (stretches[-1][0] != stream and len(stretches) < _MAX_STRETCHES):
            stretches.append((stream, TextEnds(), self._add(())))
        stream, ends, widget = stretches[-1]
        ends.add(text)
        widget.outputs = ({"output_type": "stream", "name": stream, "text": str(ends)},)

    def _add(self, outputs: tuple[Bundle, ...]) -> Any:
        widget = Output(outputs=outputs)
        self.widget.children += (widget,)
        if not self.widget.comm:  # Its chat has been closed.
            widget.layout.close()
            widget.close()
        return widget
