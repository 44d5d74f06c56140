import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from shlex import quote

import pytest

from agentcell.agents.providers import load_driver, provider_names
from agentcell.workcell.launch.command import find_executable
from agentcell.workcell.sandbox.boundary import forget_choices
from fake_provider import Fake
from support import ROOT, require


@pytest.fixture
def bubblewrap():
    require("bwrap", "install bubblewrap")
    return "bubblewrap"


@pytest.fixture
def sh(make, bubblewrap):
    """Runs a shell command inside a boundary, on the fake provider. The result's text is its output."""

    def sh(command, runner=None, *, driver=None, **options):
        runner = runner or make(driver or Fake(), **{"boundary": bubblewrap, **options})
        return runner.run(f">>> import subprocess; say(subprocess.getoutput({command!r}))")

    return sh


class _Recording(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, self.headers))
        self.server.answer(self)

    do_GET = do_POST = do_CONNECT = serve  # noqa: N815

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts loopback servers that keep their requests in `seen`. `answer` gets the request's handler."""
    servers = []

    def serve(answer=lambda request: request.reply(b"SERVED"), tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), _Recording))
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.answer, server.seen, server.port = answer, [], server.server_port
        server.url = f"http://127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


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

    programs = {name: find_executable(load_driver(name)) for name in provider_names()}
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
