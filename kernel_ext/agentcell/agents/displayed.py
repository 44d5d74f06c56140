"""The hook by which IPython shows our objects."""

import importlib


class Displayed:
    """Only IPython calls this. It finds the notebook layer by name, since nothing here may depend on it."""

    def _ipython_display_(self) -> None:
        importlib.import_module("agentcell.notebook.displays").show(self)
