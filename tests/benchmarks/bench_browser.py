"""A fast stream and a click on Allow, in JupyterLab in Chromium. Exits with 1 on a miss."""

import bisect
import shutil
import statistics
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

from measure import Row, race, report
from playwright.sync_api import expect, sync_playwright
from rig import rigged

from agentcell.testing import Call, Hold, _messages
from lab import Lab, jupyter_server

DELTAS, A_SECOND = 20_000, 2_000
TEXT = "".join(f"{number:05}\n\n" if number % 80 == 79 else f"{number:05} " for number in range(DELTAS))
CLICKS = 11

# The kernel, the model and the browser are on one machine, so they share the wall clock.
STAMP = "pathlib.Path('stamp').write_text(repr(time.time()))"
SETUP = f"""\
%load_ext agentcell
import ipywidgets, pathlib, time
button = ipywidgets.Button(description="Plain")
button.on_click(lambda _: {STAMP})
button"""
NOTE_CLICKS = "addEventListener('click', () => { window.clicked = Date.now() / 1000 }, true)"
NOTE_FRAMES = """cell => {
    window.frames_drawn = [];
    const note = () => {
        const last = cell.querySelector(".ac-body > :last-child")?.textContent.trimEnd().slice(-5);
        if (last) window.frames_drawn.push([Number(last), Date.now() / 1000]);
    };
    new MutationObserver(() => requestAnimationFrame(note)).observe(cell, { childList: true, subtree: true });
}"""
FIRST_LINE = "print('FIRST', 'LINE'); time.sleep(0.5)"
NOTE_LINE = """cell => {
    const note = () => { if (cell.textContent.includes("FIRST LINE")) window.shown ??= Date.now() / 1000; };
    new MutationObserver(() => requestAnimationFrame(note)).observe(cell, { childList: true, subtree: true });
}"""


@contextmanager
def paced():
    """Has the model keep to its rate. Gives the times at which it sent each delta."""
    sent, events = [], _messages.events

    def in_time(request, blocks):
        for event in events(request, blocks):
            if "text_delta" in event:
                time.sleep(max(0, sent[0] + len(sent) / A_SECOND - time.time()) if sent else 0)
                sent.append(time.time())
            yield event

    with patch.object(_messages, "events", in_time):
        yield sent


def clicks(rig, lab):
    stamp = lab.folder / "stamp"

    def click(name):
        stamp.unlink(missing_ok=True)
        lab.button(name).click()
        while not (stamp.exists() and stamp.read_text()):
            time.sleep(0.1)
        return (float(stamp.read_text()) - lab.page.evaluate("clicked")) * 1e3

    def allow(number):
        rig.model.script(Call("run_python", {"code": STAMP}), f"Stamped {number}.")
        lab.run(1)
        took = click("Allow")
        expect(lab.finished(1)).to_contain_text(f"Stamped {number}.")
        return took

    lab.page.evaluate(NOTE_CLICKS)
    ours, plain = race(CLICKS, allow, lambda _: click("Plain"))
    yield Row("Click on Allow, to the code running", ours, "ms", "an ipywidgets button", plain).limit(most=50)


def first_line(rig, lab):
    def allow(number):
        rig.model.script(Call("run_python", {"code": FIRST_LINE}), f"Printed {number}.")
        lab.run(1)
        expect(lab.button("Allow")).to_be_visible()
        lab.page.evaluate("window.shown = null")
        lab.button("Allow").click()
        expect(lab.finished(1)).to_contain_text(f"Printed {number}.")
        return lab.page.evaluate("shown - clicked") * 1e3

    lab.cell(1).evaluate(NOTE_LINE)
    took = statistics.median(map(allow, range(CLICKS)))
    yield Row("Click on Allow, to the step's first line on the page", took, "ms").limit(most=150)


def stream(rig, lab, received):
    rig.model.script([start := Hold(), TEXT, end := Hold()])
    lab.cell(2).evaluate(NOTE_FRAMES)
    with paced() as sent:
        lab.run(2)
        expect(lab.button("Stop")).to_be_visible()
        start.wait_until_reached()
        received.clear()
        start.release()
        lab.wait_until(f"frames_drawn.at(-1)?.[0] === {DELTAS - 1}")
        live = list(received)
        end.release()
        expect(lab.finished(2)).to_be_visible()
    numbers, drawn = zip(*lab.page.evaluate("frames_drawn"), strict=True)
    delays = [(drawn[bisect.bisect_left(numbers, number)] - at) * 1e3 for number, at in enumerate(sent)]
    yield Row("Deltas a second that the model sent", round((DELTAS - 1) / (sent[-1] - sent[0])), "")
    yield Row("From the model to the page, p95", statistics.quantiles(delays, n=20)[-1], "ms").limit(most=100)
    yield Row("Messages a second", len(live) / (drawn[numbers.index(DELTAS - 1)] - sent[0]), "").limit(
        most=25
    )
    yield Row("Sent to the page while it streams", sum(live) / 1e3, "kB", "the text", len(TEXT) / 1e3).ratio(
        most=5
    )
    yield Row("The saved output that then replaces it", (sum(received) - sum(live)) / 1e3, "kB")


def rows(rig):
    workspace, received = rig.workspace(), []
    with jupyter_server(workspace, rig.folder / "jupyter") as (url, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 1000})
        page.on(
            "websocket", lambda socket: socket.on("framereceived", lambda data: received.append(len(data)))
        )
        lab = Lab(page, workspace, url, token)
        lab.write(SETUP, "%%agent\nStamp it", "%%agent\nCount")
        lab.open()
        lab.run(0)
        yield from clicks(rig, lab)
        yield from first_line(rig, lab)
        yield from stream(rig, lab, received)
        browser.close()


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
