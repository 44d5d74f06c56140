"""The chat's prompt box and pickers."""

import traitlets
from anywidget import AnyWidget

from agentcell.notebook.views.live import STATIC


class Composer(AnyWidget):
    """State goes to the page in traits, and what the person does comes back in messages."""

    _esm = (STATIC / "composer.js").read_text(encoding="utf-8")
    _css = (STATIC / "widgets.css").read_text(encoding="utf-8")

    providers = traitlets.List(traitlets.Unicode()).tag(sync=True)
    threads = traitlets.List(traitlets.Unicode()).tag(sync=True)
    thread = traitlets.Unicode().tag(sync=True)
    """Empty for the notebook's own."""
    busy = traitlets.Bool().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
