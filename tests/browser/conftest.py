import pytest
from playwright.sync_api import sync_playwright

from kernel_process import forking_command
from lab import Lab, jupyter_server
from real_programs import BROWSER
from support import require


@pytest.fixture
def lab(workspace, tmp_path, signed_in):
    """A tab on a server of its own. Playwright runs a loop on this thread, so it must not outlast a test."""
    chromium = require(BROWSER, f"apt-get install {BROWSER}")
    with (
        forking_command() as command,
        jupyter_server(workspace, tmp_path / "jupyter", command) as (url, token),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1100, "height": 1000}, reduced_motion="reduce")
        lab = Lab(page, workspace, url, token)
        yield lab
        lab.screenshot("last")
        browser.close()
