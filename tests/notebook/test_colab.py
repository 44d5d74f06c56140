"""The versions of IPython, ipykernel, ipywidgets and traitlets that Colab pins. Colab itself is not run."""

import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement

from support import ROOT, python, tried

PINS = dict(line.split("==") for line in (ROOT / "tests/colab.txt").read_text().splitlines() if "==" in line)
PLOT = "import matplotlib.pyplot as plt; print('rows', len(sales)); plt.plot(sales.profit); 6 * 7;  # Quiet"


def test_no_requirement_would_replace_them():
    """Ours with every extra, and those of the packages that we require."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    ours = list(map(Requirement, [*project["dependencies"], *extras]))
    theirs = [
        Requirement(line) for each in ours if each.name not in PINS for line in requires(each.name) or ()
    ]
    in_force = [*ours, *(each for each in theirs if not each.marker or each.marker.evaluate({"extra": ""}))]
    bounds = [each for each in in_force if each.name.lower() in PINS]
    assert {each.name for each in bounds} >= {"ipython", "ipykernel", "ipywidgets", "traitlets"}
    assert [str(each) for each in bounds if PINS[each.name.lower()] not in each.specifier] == []


def test_a_cell_with_an_approval_a_plot_a_copy_and_stop(start, model, workspace):
    kernel = start(ipykernel="colab", sales=True)
    loaded = "[__import__(name).__version__ for name in ('IPython', 'ipykernel', 'ipywidgets', 'traitlets')]"
    assert kernel.value(loaded) == "['7.34.0', '6.17.1', '7.7.1', '5.7.1']"
    assert kernel.complete("%%agent\nPlot (@sal") == ["%%agent\nPlot (@sales"]
    assert kernel.complete("%%agent --app") == ["%%agent --approve"]

    model.script(tried("import ipywidgets; print('total', sales.profit.sum())"), python(PLOT), "Plotted.")
    cell = kernel.start("%%agent\nPlot @sales")
    cell.click("allow")
    assert (cell.wait().status, cell.prompts, cell.stdout) == ("ok", [], "total 13\nrows 3\n")
    assert sum("image/png" in output["data"] for output in cell.outputs) == 1
    assert "42" not in [output["data"].get("text/plain") for output in cell.outputs]
    assert "Plotted." in cell.html

    model.script(python("import time; open('began', 'w').close(); time.sleep(600)"))
    cell = kernel.start("%agent --approve all wait")
    kernel.wait_for((workspace / "began").exists)
    cell.send(type="stop")
    assert "Stopped" in cell.wait().error
