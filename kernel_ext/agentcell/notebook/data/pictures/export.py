"""A chart's picture, made by its library's own exporter in a process of its own.

There it can be interrupted and timed out, a crash costs no kernel, and the kernel imports nothing.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from agentcell.agents.inputs.images import ImageError, encode_image, fit_image
from agentcell.driver import Part
from agentcell.notebook.data.pictures.charts import Chart

_SECONDS = 45
_MAX_CHARACTERS = 50_000_000
_REMEMBERED = 16
_PROGRAM = Path(__file__).with_name("export_program.py")
_ENVIRONMENT = (
    *("PATH", "HOME", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONUSERBASE"),
    *("BROWSER_PATH", "XDG_DATA_HOME", "FONTCONFIG_FILE", "FONTCONFIG_PATH"),
)

_pictures: dict[bytes, Part] = {}
"""The latest, since a chart is often shown, then inspected, then read again in its cell."""


class ExportError(Exception):
    """The reason why a chart has no picture, as a clause."""


def export(chart: Chart) -> Part:
    """Draw a chart. It reads no file and no URL that the chart names. Raises `ExportError`."""
    if chart.needs_outside:
        raise ExportError("it needs a file or a URL, and those are not loaded")
    if not all(map(find_spec, ("kaleido", "plotly") if chart.kind == "plotly" else ("vl_convert",))):
        raise ExportError("drawing it needs `agentcell[charts]`, which the user can install")
    request = json.dumps([chart.kind, chart.spec]).encode()
    if len(request) > _MAX_CHARACTERS:
        raise ExportError("it has too much data to draw")
    key = hashlib.sha256(request).digest()
    picture = _pictures.pop(key, None) or _on_white(_run(request))
    _pictures[key] = picture
    for old in list(_pictures)[:-_REMEMBERED]:
        _pictures.pop(old, None)
    return picture


def _run(request: bytes) -> bytes:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "chart.json").write_bytes(request)
        environment = {key: os.environ[key] for key in _ENVIRONMENT if key in os.environ}
        # Not in the workspace, where an agent could have left a module of the exporter's name.
        process = subprocess.Popen(
            [sys.executable, "-P", _PROGRAM],
            cwd=folder,
            env={**environment, "TMPDIR": name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(_SECONDS)
        except subprocess.TimeoutExpired:
            raise ExportError(f"drawing it took over {_SECONDS} s") from None
        finally:
            _end(process)
        if process.returncode == 0:
            return (folder / "chart.png").read_bytes()
        reason = folder / "error.txt"
        raise ExportError(reason.read_text("utf-8") if reason.exists() else "its exporter crashed")


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End the exporter and its browser, if they still run."""
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()


def _on_white(png: bytes) -> Part:
    from PIL import Image

    try:
        return encode_image(Image.open(io.BytesIO(fit_image(png).data)))
    except ImageError as error:
        raise ExportError(f"its picture {error}") from None
