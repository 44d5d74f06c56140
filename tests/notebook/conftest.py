import pytest

from agentcell import cli
from kernels import Kernel
from pages import Page

SALES = """\
import pandas as pd
sales = pd.DataFrame({"region": ["north", "south", "north"], "profit": [10, -4, 7]})
"""


@pytest.fixture(autouse=True)
def no_idle_sandbox(request, home, monkeypatch):
    """A kernel with data starts one ahead of need, which costs a second."""
    if not request.node.get_closest_marker("sandbox"):
        monkeypatch.setenv("AGENTCELL_TRY_MEMORY", "0")


@pytest.fixture
def start(workspace, signed_in):
    """Starts real kernels with the extension loaded, and ends them."""
    kernels = []

    def start(folder=workspace, *, sales=False, **options):
        kernels.append(Kernel(folder, **options))
        kernels[-1].run(f"%load_ext agentcell\n{SALES if sales else ''}")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def kernel(start):
    return start()


@pytest.fixture
def open_page(workspace, signed_in):
    """Opens notebooks as JupyterLab with the extension does, and ends their kernels."""
    pages = []

    def open_page(*sources, path="analysis.ipynb", **variables):
        pages.append(Page(workspace / path, *sources, **variables))
        return pages[-1]

    yield open_page
    for page in pages:
        page.kernel.close()


@pytest.fixture
def colleague(model, tmp_path, monkeypatch):
    """Gives the variables of someone whose home has no thread, and a login unless told otherwise."""

    def colleague(name="colleague", *, signed_in=True):
        variables = {"AGENTCELL_HOME": str(tmp_path / name)}
        with monkeypatch.context() as patch:
            patch.setenv("AGENTCELL_HOME", variables["AGENTCELL_HOME"])
            patch.setenv("KEY", "sk-ant-api03-another-made-up-key")
            if signed_in:
                cli.execute(["login", "claude", "--from-env", "KEY", "--base-url", model.url])
        return variables

    return colleague
