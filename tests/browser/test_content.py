"""What the page gives the model of its outputs, a card with several answers, and a reply's formulas."""

import base64
import io
import random

import nbformat
from PIL import Image
from playwright.sync_api import expect

from agentcell.testing import Call
from support import last_result

REPLY = r"""With \(n = 3\) at $5 or $9:
\begin{align}
a &= 1 \\
b &= 2
\end{align}

| Case | Chance |
|---|---|
| One<br>Two | $P(A|B)$ |

- [x] Cleaned
- [ ] Plotted
"""


def image(side):
    noise = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side))
    noise.save(file := io.BytesIO(), "png", compress_level=0)
    return {"image/png": base64.b64encode(file.getvalue()).decode()}


def cell(*bundles):
    outputs = [nbformat.v4.new_output("display_data", bundle) for bundle in bundles]
    return nbformat.v4.new_code_cell("pass", outputs=outputs)


def test_the_model_reads_displays_asks_for_several_answers_and_writes_formulas(lab, model, workspace):
    chart = {"application/vnd.plotly.v1+json": {"data": [{"type": "choropleth", "z": [4711]}], "layout": {}}}
    table = {"text/html": "<table><tr><td>north<td>12 EUR</table>", "text/plain": "<Styler at 0x1>"}
    lab.write("%load_ext agentcell", "%%agent\nExplain the plot above")
    notebook = nbformat.read(workspace / "analysis.ipynb", as_version=4)
    notebook.cells[1:1] = cell(*[image(2)] * 4), cell(image(1500), chart, table)
    nbformat.write(notebook, workspace / "analysis.ipynb")
    question = {"question": "Which years?", "choices": ["2022", "2023", "2024"], "multiple": True}
    model.script(
        Call("read_cells"), Call("read_cells", {"first": 2, "last": 2}), Call("ask_user", question), REPLY
    )
    lab.open()
    lab.run(0)
    lab.run(3)

    boxes = lab.output(3).get_by_role("checkbox")
    for index in (0, 1, 1):
        boxes.nth(index).click()
    boxes.nth(2).press("Enter")
    lab.page.get_by_label("Something else").fill("1999")
    lab.screenshot("several-answers")
    whole, one = map(last_result, model.requests[-2:])
    assert (whole.count('"image/png"'), whole.count('"image/jpeg"'), one.count('"image/png"')) == (3, 1, 4)
    assert all(text in whole for text in ("z: 4711", "| north | 12 EUR |", "read with first=2, last=2"))
    lab.button("Answer").click()

    reply = lab.finished(3)
    expect(reply.locator("mjx-container")).to_have_count(3)
    assert "The user said: 2022, 2024, 1999" in model.requests[-1].text
    expect(reply.locator("mjx-merror, img")).to_have_count(0)
    expect(reply.locator("td br")).to_have_count(1)
    expect(reply).to_contain_text("at $5 or $9")
    reply.get_by_text("☐ Plotted").scroll_into_view_if_needed()
    lab.screenshot("formulas")
