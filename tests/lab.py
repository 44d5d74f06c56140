"""A Jupyter server, and a page of it in a real browser."""

import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import nbformat
from playwright.sync_api import expect

from kernels import kernel_environment
from support import ROOT, eventually

PANEL = "jupyterapp.shell.currentWidget"
IN_CI = bool(os.environ.get("CI"))
SCREENSHOTS = ROOT / "test-results"

expect.set_options(timeout=60_000)


@contextmanager
def jupyter_server(folder, data, command=None):
    """Serves JupyterLab and Notebook 7. Gives the address and the token. `command` starts ipykernel 7."""
    for line in (6, 7):
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {
            "argv": (line == 7 and command) or argv,
            "display_name": "Python 3",
            "language": "python",
            "env": kernel_environment(line),
        }
        (data / "kernels" / f"ipykernel{line}").mkdir(parents=True)
        (data / "kernels" / f"ipykernel{line}" / "kernel.json").write_text(json.dumps(spec))
    settings = data / "settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    (data / "labconfig").mkdir()
    # The check runs Node at each load. jupytext is installed only for its command.
    page = {"buildCheck": False, "disabledExtensions": {"jupyterlab-jupytext": True}}
    (data / "labconfig" / "page_config.json").write_text(json.dumps(page))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    flags = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--log-level=ERROR"),
        *(f"--IdentityProvider.token={token}", "--LabApp.extension_manager=readonly"),
        *("--expose-app-in-browser", "--JupyterNotebookApp.expose_app_in_browser=True"),
        *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",  # Its search for servers takes seconds.
        "--ServerApp.jpserver_extensions=jupyterlab_jupytext=False",
    ]
    environment = {
        **os.environ,
        "JUPYTER_DATA_DIR": str(data),
        "JUPYTER_CONFIG_PATH": str(data),
        "JUPYTERLAB_SETTINGS_DIR": str(data / "settings"),
    }
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags], cwd=folder, env=environment
    ) as server:
        try:
            eventually(lambda: _is_listening(port), 120)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(15)
            server.kill()  # Now and then it hangs in its own shutdown. Its kernels end with it.


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def say(place, text):
    """Send a prompt in the chat that is there."""
    place.get_by_label("Prompt").fill(text)
    place.get_by_label("Prompt").press("Enter")


class Lab:
    """One browser tab."""

    def __init__(self, page, folder, url, token):
        self.folder, self._url, self._token = folder, url, token
        self._use(page)

    def close_tab(self):
        """And take an empty one, which shares nothing with it."""
        browser, size = self.page.context.browser, self.page.viewport_size
        self.page.close()
        self._use(browser.new_page(viewport=size))

    def second_tab(self):
        """Another tab on the same notebook and kernel."""
        page = self.page.context.browser.new_page(viewport=self.page.viewport_size)
        other = Lab(page, self.folder, self._url, self._token)
        other.open(route="lab/workspaces/second/tree")
        return other

    def end_kernels(self):
        """Through the server, as another page or an idle limit would."""
        sessions, token = f"{self._url}/api/sessions", {"token": self._token}
        for session in self.page.request.get(sessions, params=token).json():
            self.page.request.delete(f"{sessions}/{session['id']}", params=token)

    def _use(self, page):
        self.page = page
        page.set_default_timeout(60_000)
        page.on("dialog", lambda dialog: dialog.accept())

    def write(self, *sources, name="analysis.ipynb", ipykernel=7):
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        spec = {"name": f"ipykernel{ipykernel}", "display_name": "Python 3", "language": "python"}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), self.folder / name
        )

    def open(self, name="analysis.ipynb", *, route="lab/tree", kernel=True):
        self.page.goto(f"{self._url}/{route}/{name}?token={self._token}")
        self.wait_until(f"window.jupyterapp?.shell.currentWidget?.context?.isReady && {PANEL}.isRevealed")
        if kernel:
            self.wait_until(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def cell(self, index):
        return self.page.locator(".jp-Notebook:visible .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def finished(self, index):
        """The last piece of a run that has ended."""
        return self.output(index).locator(".jp-RenderedHTML").last

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def select(self, index):
        self.page.evaluate(f"{PANEL}.content.deselectAll(); {PANEL}.content.activeCellIndex = {index}")

    def add(self, source):
        cell = {"cell_type": "code", "source": source, "metadata": {"trusted": True}}
        self.page.evaluate(f"cell => void {PANEL}.model.sharedModel.addCell(cell)", cell)

    def run(self, index):
        self.select(index)
        self.command("notebook:run-cell")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.wait_until(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")

    def sources(self):
        return self.page.evaluate(f"{PANEL}.model.sharedModel.cells.map(cell => cell.source)")

    def edit(self, index, source):
        self.page.evaluate(
            f"source => {PANEL}.model.cells.get({index}).sharedModel.setSource(source)", source
        )

    def rename(self, name):
        self.save()  # A run's own save may still be under way, and this one stands behind it.
        # The save has the file browser list the folder, which fails with a dialog if a file goes meanwhile.
        self.page.evaluate("jupyterapp.commands.execute('filebrowser:refresh')")
        self.page.evaluate(f"name => {PANEL}.context.rename(name)", name)

    def save(self):
        path = self.page.evaluate(f"{PANEL}.context.save().then(() => {PANEL}.context.path)")
        return nbformat.read(self.folder / path, as_version=4)

    def wait_until(self, expression):
        self.page.wait_for_function(expression, polling=50)

    def screenshot(self, name):
        """For a person to look at. Nothing compares them, so CI takes none."""
        if not IN_CI:
            self.page.screenshot(path=SCREENSHOTS / f"{name}.png", animations="disabled")

    def screenshots(self, name):
        """Light and wide, then dark and narrow."""
        if IN_CI:
            return
        size = self.page.viewport_size
        self._look("Light", size)
        self.screenshot(f"{name}-light")
        self._look("Dark", {**size, "width": 620})
        self.screenshot(f"{name}-dark")
        self._look("Light", size)

    def _look(self, theme, size):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        self.wait_until(f"document.body.dataset.jpThemeName === 'JupyterLab {theme}'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.page.set_viewport_size(size)
        self.page.evaluate("jupyterapp.shell.collapseLeft(); new Promise(requestAnimationFrame)")
