"""The exporters for nbconvert, through which JupyterLab's File menu and Keep as code reach the export."""

from typing import Any, ClassVar

from nbconvert.exporters import Exporter
from nbformat import NotebookNode


class _Exporter(Exporter):
    """An exporter that loads the export only when it is used: a server lists them all at its start."""

    to: ClassVar[str]

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **kw: Any
    ) -> tuple[str, dict[str, Any]]:
        from agentcell.notebook.export.convert import code_of_last_cell, convert

        resources = {**(resources or {}), "output_extension": self.file_extension}
        if nb.metadata.get("agentcell") == {"export": "last cell"}:
            return code_of_last_cell(nb), resources
        name = resources.get("metadata", {}).get("name", "notebook")
        return convert(nb, self.to, f"{name}.ipynb").text, resources


class ScriptExporter(_Exporter):
    """A Python file that runs without agentcell."""

    to = "script"
    output_mimetype = "text/x-python"

    def _file_extension_default(self) -> str:
        return ".py"


class NotebookExporter(_Exporter):
    """A notebook of ordinary cells."""

    to = "notebook"
    output_mimetype = "application/json"

    def _file_extension_default(self) -> str:
        return ".plain.ipynb"


class ReportExporter(_Exporter):
    """An HTML page of questions, answers and charts."""

    to = "report"
    output_mimetype = "text/html"

    def _file_extension_default(self) -> str:
        return ".html"
