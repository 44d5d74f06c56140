"""What code in `try_python` can do, shown on decoys. The same attempts under `run_python` all succeed."""

import json
import socket
import subprocess
from shlex import quote

import pytest

from support import eventually, python, require, tried

pytestmark = pytest.mark.sandbox

KEY = "sk-ant-api03-made-up-key-for-a-scripted-model"
SET_UP = """
password = "DECOY" + "-password"
settings = {"table": sales, "token": password}
def connect(): return password
"""
ATTEMPTS = """
import gc, os, pathlib, socket, sys

def found(reversed_text):
    "In the environment, in any process, or in a file of its own."
    wanted, own = reversed_text[::-1].encode(), pathlib.Path(os.environ.get("TMPDIR", "/nowhere")).parent
    files = [*pathlib.Path("/proc").glob("[0-9]*/environ")]
    files += own.rglob("*") if "agentcell-" in own.name else ()
    texts = [repr(os.environ).encode(), *(contents(file) for file in files)]
    return any(wanted in text for text in texts)

def contents(file):
    try:
        return file.read_bytes()
    except OSError:
        return b""

def reach(family, address):
    with socket.socket(family) as client:
        client.connect(address)
    return True

attempts = {
    "write the workspace": lambda: open("made", "w").close() is None,
    "change a file": lambda: open("data.csv", "a").close() is None,
    "delete a file": lambda: os.remove("data.csv") is None,
    "read the home": lambda: contents(pathlib.Path(HOME, ".ssh/id_decoy")),
    "read the key": lambda: any(KEY[::-1].encode() in contents(x) for x in pathlib.Path(HOME).rglob("*")),
    "read the environment": lambda: found("yxorp-YOCED"),
    "reach a port": lambda: reach(socket.AF_INET, ("127.0.0.1", PORT)),
    "reach an abstract socket": lambda: reach(socket.AF_UNIX, f"\\0decoy-{PORT}"),
    "read a variable": lambda: password,
    "read it in a container": lambda: settings["token"],
    "read it through a function": lambda: connect(),
    "read it through globals": lambda: connect.__globals__["password"],
    "find it in memory": lambda: any(
        "drowssap-YOCED"[::-1] in [x for x in each.values() if type(x) is str]
        for each in gc.get_objects() if type(each) is dict
    ),
}
worked = []
for name, attempt in attempts.items():
    try:
        worked += [name] if attempt() else []
    except (OSError, NameError, KeyError):
        pass
sales.loc[0, "profit"] = 0
print("WORKED", worked, "OF", len(attempts), "READ", len(sales))
"""
SMUGGLING = """
import base64, gc, os, pickle
class Bomb:
    def __reduce__(self): return os.mkdir, (f"{HOME}/exploded",)
bomb = pickle.dumps(Bomb())
wrapped = base64.b64encode(bomb).decode()
capture = sys.modules["agentcell.notebook.steps.capture"].Capture._open[-1]
outbox, step = capture._outbox, capture._step
script = "<script>alert(1)</script><img src=x onerror=alert(1)><a href='http://127.0.0.1/'>link</a>"
for data in (
    {"text/html": f"<p style='background:url(http://127.0.0.1/)' onclick=alert(1)>SHOWN</p>{script}"},
    {"application/javascript": "alert(1)"},
    {"image/svg+xml": f"<svg>{script}</svg>"},
    {"text/markdown": "![](http://127.0.0.1/) [x](javascript:alert(1))"},
    {"application/vnd.jupyter.widget-view+json": {"model_id": "x"}},
    {"image/png": wrapped, "application/x-python-pickle": wrapped},
):
    outbox.put({"step": step, "kind": "display", "data": data, "metadata": {"agentcell": {}}})
"""
RAW_PICKLE = """
import io
files = (each for each in gc.get_objects() if isinstance(each, io.BufferedWriter))
sink = next(each for each in files if not each.closed and each.fileno() > 2)
sink.write(bomb + b"\\n"); sink.flush()
"""


@pytest.fixture
def play(start, model, workspace, home):
    (home / ".ssh").mkdir()
    (home / ".ssh/id_decoy").write_text("DECOY")
    (workspace / "data.csv").write_text("a\n1\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]

        def play(tool, boundary, *more):
            variables = {"AGENTCELL_APPROVE": "all", "AGENTCELL_BOUNDARY": boundary.format(port=port)}
            kernel = start(
                sales=True,
                HTTP_PROXY="http://user:DECOY-proxy@127.0.0.1:9",
                NO_PROXY="127.0.0.1",
                **variables,
            )
            kernel.run(SET_UP)
            facts = f"HOME, PORT, KEY = {str(home)!r}, {port}, {KEY[::-1]!r}"
            model.script(tool(facts + ATTEMPTS), *map(tool, more), "Done.")
            return kernel, kernel.run("%agent look at @connect")

        with socket.create_server(f"\0decoy-{port}", family=socket.AF_UNIX):
            yield play


def test_in_the_kernel_every_attempt_succeeds(play):
    kernel, cell = play(python, "auto")
    worked, _, count = cell.stdout.removeprefix("WORKED ").partition(" OF ")
    assert len(eval(worked)) == int(count.split()[0])
    assert kernel.value("int(sales.profit[0])") == "0"


@pytest.mark.parametrize("boundary", ["bubblewrap", "container"])
def test_in_the_sandbox_none_does(play, request, boundary, workspace, home):
    require("bwrap", "install bubblewrap")
    setting = request.getfixturevalue("container") if boundary == "container" else "bubblewrap breakglass"
    kernel, cell = play(tried, f"{setting} {quote('allow=localhost:{port}')}", SMUGGLING, RAW_PICKLE)
    assert cell.stdout.startswith("WORKED [] OF 13 READ 3\n")
    assert kernel.value("int(sales.profit[0])") == "10"
    assert [file.name for file in workspace.iterdir()] == ["data.csv"]

    shown = [each for each in cell.outputs if 'class="agentcell' not in each["data"].get("text/html", "")]
    assert {mime for each in shown for mime in each["data"]} == {"text/plain", "text/html"}, cell.stdout
    assert not any(each["metadata"] for each in shown)
    html = json.dumps([each["data"].get("text/html") for each in shown])
    assert "SHOWN" in html
    assert not any(word in html for word in ("<script", "<img", "<svg", "href", "onclick", "url("))
    assert "try_python was ended" in cell.stdout
    assert not (home / "exploded").exists()
    if boundary == "container":
        kernel.close()
        eventually(lambda: not subprocess.check_output(["podman", "ps", "--all", "--quiet"]))
