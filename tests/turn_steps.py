"""Steps of code with Undo's bookkeeping around them, in a plain namespace and with no kernel."""

import warnings
from contextlib import nullcontext, suppress
from types import SimpleNamespace

from agentcell.notebook.tracing.names import StepNames
from agentcell.notebook.tracing.versions import Versions
from agentcell.notebook.undo.history import UndoHistory
from agentcell.notebook.undo.step_backup import StepBackup

IMPORTS = "import collections, numpy as np, pandas as pd, polars as pl\n"


class Steps:
    def __init__(self, set_up, budget=None):
        self.namespace = {"__name__": "__main__"}
        self._versions = Versions(self.namespace)
        self.history = UndoHistory(self.namespace, self._versions, lambda: budget)
        self.cell(IMPORTS + set_up)

    def cell(self, code):
        """Run code of the person's."""
        with warnings.catch_warnings(action="ignore"):
            exec(code, self.namespace)
        self._versions.forget()

    def turn(self, *steps, examples=True, between=""):
        """Run the steps of one turn, of which any may fail. Returns their change reports."""
        turn, reports = (
            self.history.begin(steps[0], SimpleNamespace(is_open=False, cell=None, client=None)),
            [],
        )
        for code in steps:
            for name in StepNames(code).read:  # As the tracer does.
                self._versions.of(name)
            backup = StepBackup(self.history, turn, self.namespace.copy, code)
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                exec(code, self.namespace)
            reports.append(backup.finish(nullcontext, examples=examples))
            if between and code is steps[0]:
                self.cell(between)
        self.history.end(turn)
        return reports

    def undo(self, force=False):
        return (
            self.history.undo(None, None, force=force).partition("”. ")[2].partition(" Files, databases")[0]
        )

    def value(self, expression):
        return eval(expression, self.namespace)
