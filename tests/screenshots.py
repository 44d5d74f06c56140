"""Follows the tutorial in JupyterLab on a scripted model, and saves its pictures: `make screenshots`."""

import io
import re
import shutil

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from agentcell.testing import Call
from benchmarks.rig import rigged
from lab import Lab, jupyter_server
from real_programs import BROWSER
from support import ROOT, python, tried

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
CELLS = re.findall(r"^```ipython\n(.*?)\n```$", TUTORIAL, re.DOTALL | re.MULTILINE)
MISTAKE, CORRECTED = "penguins.body_mass.mean()", "penguins.body_mass_g.mean()"
PLOT = """\
# Mean mass by species
mass = penguins.groupby("species").body_mass_g.mean().sort_values()
mass.plot.barh(figsize=(6, 1.4), xlabel="Mean body mass (g)", ylabel="");"""
DROP = '# Drop the birds with no sex\npenguins = penguins.dropna(subset=["sex"])'
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def photograph(lab, index, name):
    """Save one cell, in 256 colours to keep the file small."""
    lab.select(0)  # A selected cell has a toolbar over its code.
    lab.page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(lab.cell(index).screenshot(animations="disabled"))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(ROOT / f"docs/images/{name}.png", optimize=True)


def follow(lab, model):
    load, question, change, count, typed, value, mistake, fix = range(8)
    lab.write(*CELLS, MISTAKE)
    lab.open()
    lab.command("application:toggle-left-area")
    lab.run(load)

    model.script(
        tried(PLOT), "**Gentoo**, at 5,076 g on average. Chinstrap and Adelie are both near 3,700 g."
    )
    lab.run(question)
    expect(lab.button("Keep as code")).to_be_visible()
    photograph(lab, question, "answer")

    model.script(python(DROP), "I dropped 11 birds, and 333 are left.")
    lab.run(change)
    expect(lab.button("Allow")).to_be_visible()
    photograph(lab, change, "approval")
    lab.button("Allow").click()
    expect(lab.button("Undo")).to_be_visible()
    expect(lab.output(change)).to_contain_text("344 -> 333 rows")
    photograph(lab, change, "change")

    lab.button("Undo").click()
    expect(lab.cell(change)).to_contain_text("Restored: penguins.")
    lab.run(count)
    expect(lab.output(count)).to_have_text(re.compile("344$"))

    model.script(Call("StructuredOutput", {"result": MEASURES}))
    lab.run(typed)
    lab.run(value)
    expect(lab.output(value)).to_have_text(str(MEASURES))

    lab.run(mistake)
    edit = {"id": lab.save().cells[mistake].id, "old": MISTAKE, "new": CORRECTED}
    model.script(Call("edit_cell", edit), "The column is called `body_mass_g`.")
    lab.button("Fix with agent").click()
    expect(lab.button("Allow")).to_be_visible()
    photograph(lab, fix, "fix")
    lab.button("Allow").click()
    expect(lab.finished(fix)).to_contain_text("The column is called")
    lab.run(mistake)
    expect(lab.output(mistake)).to_contain_text("4201.75")

    asked = len(model.requests)
    lab.restart()
    lab.run_all()
    expect(lab.cell(fix).locator(".jp-InputPrompt")).to_have_text(f"[{fix + 1}]:")
    expect(lab.output(question)).to_contain_text("replayed")
    expect(lab.output(count)).to_have_text(re.compile("344$"))
    assert len(model.requests) == asked
    photograph(lab, question, "replay")


if __name__ == "__main__":
    with (
        rigged() as rig,
        jupyter_server(folder := rig.workspace(), rig.folder / "jupyter") as (url, token),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which(BROWSER))
        page = browser.new_page(viewport={"width": 860, "height": 2400}, reduced_motion="reduce")
        follow(Lab(page, folder, url, token), rig.model)
