"""Charts, images and styled tables reach the model: mentioned, inspected, or shown by a step."""

from agentcell.testing import Call
from support import NO_EXPORTER, last_result, python

VALUES = """\
from IPython.display import SVG
from PIL import Image
drawing = SVG('<svg xmlns="http://www.w3.org/2000/svg" width="60" height="20"><text y="15">Up</text></svg>')
photo = Image.new("RGB", (9000, 90))
styled = sales.style.highlight_max("profit").format("{} EUR", "profit")
"""


def test_the_model_sees_them_and_the_turn_replays_where_nothing_can_be_drawn(start, model):
    kernel = start(sales=True)
    kernel.run(VALUES)
    model.script(Call("inspect_variable", {"name": "drawing"}), python("display(styled, drawing)"), "Done.")
    prompt = "%agent --approve all 请看＠photo和@salse的趋势"
    cell = kernel.run(prompt, "a")
    assert "There is no variable salse, so nothing is attached for it. Did you mean @sales?" in cell.text
    first, inspected, stepped = model.requests[-3:]
    assert all(text in first.text for text in ("9000 x 90 pixels", "image/png"))
    assert '"image/png"' in last_result(inspected)
    assert all(text in last_result(stepped) for text in ("| south | -4 EUR |", "'Up'", '"image/png"'))
    assert "<td" not in stepped.text

    kernel = start(sales=True)
    kernel.run(f"{VALUES}\n{NO_EXPORTER}")
    assert kernel.run(prompt, "a").replayed
