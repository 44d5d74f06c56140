"""The package, installed as a user would, with no Node and no checkout."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from agentcell.testing import Call
from support import ROOT

UV = [sys.executable, "-m", "uv", "--quiet", "--offline"]
MAIN_JOB = """\
%load_ext agentcell
import agentcell, agentcell.notebook.chat, pandas
df = pandas.DataFrame({"x": [20, 22]})
%agent --approve all sum @df
print("total", total, "from", agentcell.__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_the_main_job(source, tmp_path, workspace, model, signed_in, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith(("node", "npm", "npx")):
            (tools / program.name).symlink_to(program)
    monkeypatch.setenv("PATH", str(tools))
    requirement = f"agentcell @ git+{ROOT.as_uri()}"
    if source == "wheel":  # By way of the sdist, so that a file which that lacks is missed too.
        run(*UV, "build", "--no-build-isolation", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")

    # There is no index here, so the other packages are this environment's. Its .pth files are not read.
    environment = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    python, (packages,) = environment / "bin" / "python", environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(*UV, "pip", "install", "--no-deps", "--no-build-isolation", "--python", python, requirement)

    assert not {"adapters", "kernel_ext", "tests"} & {path.name for path in packages.iterdir()}
    assert list(environment.glob("share/jupyter/labextensions/agentcell/static/remoteEntry.*.js"))
    assert (environment / "share/jupyter/labextensions/agentcell/install.json").exists()
    assert "claude" in run(environment / "bin" / "agentcell", "status")
    model.script(Call("run_python", {"code": "total = df.x.sum()"}), "It is 42.")
    (workspace / "job.ipy").write_text(MAIN_JOB)
    output = run(python, "-m", "IPython", "job.ipy", cwd=workspace, stdin=subprocess.DEVNULL)
    assert "It is 42." in output
    assert f"total 42 from {packages}" in output
