"""The fixture for a real container, which needs no image to be built or pulled."""

import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from shlex import quote

import pytest

from agentcell.agents.providers import load_driver, provider_names
from agentcell.workcell.launch.command import find_executable
from agentcell.workcell.sandbox.boundary import forget_choices
from support import ROOT, require


@pytest.fixture
def container(monkeypatch):
    """The setting for an image that holds only links, and borrows this machine's system and pinned CLIs."""
    podman = require("podman", "install podman and runc")
    # Not pytest's folder: where the path of its runroot passes 50 characters, Podman removes no container.
    folder = Path(tempfile.mkdtemp(prefix="podman-"))
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/images"\nrunroot = "{folder}/run"\n'
    )
    (folder / "containers.conf").write_text(  # For a machine with no systemd, and low limits.
        "[containers]\ndefault_ulimits = []\n"
        f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{folder}/tmp"\n'
    )
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
    monkeypatch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))

    programs = {name: find_executable(load_driver(name)) for name in provider_names() if name != "api"}
    programs |= {"python3": Path(sys.executable), "node": Path(require("node", "install Node.js"))}
    links = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
    links |= {f"tools/{name}": str(program.resolve()) for name, program in programs.items()}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
    command = [podman, "import", "--change", "ENV PATH=/tools:/usr/bin", "-", "localhost/borrowed"]
    subprocess.run(command, input=archive.getvalue(), check=True, capture_output=True)
    borrowed = ("/usr", "/etc/ssl/certs", sys.prefix, sys.base_prefix, programs["node"], ROOT / "tests")
    forget_choices()
    yield "container image=localhost/borrowed " + " ".join(quote(f"read={path}") for path in borrowed)
    shutil.rmtree(folder, ignore_errors=True)
