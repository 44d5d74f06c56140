"""Installing a package from a step, in an environment of the test's own and from a folder of wheels."""

import os
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from agentcell.testing import Call
from support import last_result, python, require

INSTALL = Call("install_packages", {"packages": ["tiny>=1"]})
WITHOUT_PIP = "import sys; sys.modules['pip'] = None"


@pytest.fixture
def kernel(start, tmp_path):
    """A kernel in a new environment, which borrows this one's packages and installs into its own."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (own,) = tmp_path.glob("env/lib/*/site-packages")
    (own / "borrowed.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "size = 1")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    index = {
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "PIP_FIND_LINKS": str(tmp_path),
        "UV_FIND_LINKS": str(tmp_path),
    }
    return start(python=tmp_path / "env/bin/python", **index)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_one_approved_step_installs_a_package(kernel, model, tmp_path, workspace, installer):
    (workspace / "pip.py").write_text("raise SystemExit(1)")
    (workspace / "uv.toml").write_text("not what the person approved")
    if installer == "uv":
        require("uv", "run `make test`, which installs it")
        kernel.run(WITHOUT_PIP)
    missing = Call("install_packages", {"packages": ["no-such-package"]})
    model.script(python("import tiny"), INSTALL, python("import tiny; tiny.__file__"), missing, "Done.")
    cell = kernel.start("%agent go")
    cell.click("always", "cell")
    cell.request()
    assert ("/uv" in cell.live, "tiny&gt;=1" in cell.live) == (installer == "uv", True)
    cell.click("always", "cell")
    assert str(tmp_path / "env") in cell.wait().text
    assert "The installation failed" in last_result(model.requests[-1])


def test_with_no_installer_it_says_why_and_asks_nobody(kernel, model):
    def result(step, mode):
        model.script(step, "Done.")
        kernel.run(f"%agent --approve {mode} go")
        text = last_result(model.requests[-1])
        assert '"is_error": true' in text
        return text

    assert "Try install_packages" in result(python("%pip install no-such-package\nimport tiny"), "all")
    for name in ("--index-url=x", "git+https://example.org/x", "../x", "a b"):
        assert "packages" in result(Call("install_packages", {"packages": [name]}), "ask")
    path = os.pathsep.join(each for each in os.get_exec_path() if not Path(each, "uv").exists())
    kernel.run(f"{WITHOUT_PIP}\n%env PATH={path}")
    assert "has no pip, and neither uv nor its conda" in result(INSTALL, "ask")
