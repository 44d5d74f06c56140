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
    prompt = "%agent --approve all 请看＠photo和@salse的趋势 @styled"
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


WIDGETS = """\
import altair as alt, io, ipywidgets as w, plotly.graph_objects as go
import matplotlib.pyplot as plt, seaborn.objects as so
from sklearn.metrics import ConfusionMatrixDisplay
_, axes = plt.subplots(2, 2)
matrix = ConfusionMatrixDisplay.from_predictions([0, 1], [0, 1])
plot = so.Plot(sales, x="region", y="profit").add(so.Dot())
matrix.figure_.savefig(png := io.BytesIO())
panel = w.Tab([w.VBox([w.Image(value=png.getvalue()), w.Password("hunter2")])])
ticks = alt.Chart(sales).mark_tick().encode(x="profit")
charts = w.HBox([alt.JupyterChart(ticks), go.FigureWidget(go.Bar(y=[1]))])
"""
PROGRESS = """\
from tqdm.notebook import trange
display(label := w.Label("begun"), panel, charts)
for _ in trange(3): label.value = "all " + "done"
"""


def test_the_model_sees_into_widgets_and_into_what_holds_a_figure(start, model):
    kernel = start(sales=True)
    kernel.run(f"{WIDGETS}\n{NO_EXPORTER}")
    model.script(python(PROGRESS), "Done.")
    prompt = "%agent --approve all Look at @axes, @matrix, @plot and @panel"
    kernel.run(prompt, "a")
    assert model.requests[-2].text.count("image/png") == 4
    told = last_result(model.requests[-1])
    for expected in ("all done", "3/3", '"image/png"', "tick", "Plotly"):
        assert expected in told
    assert "hunter2" not in model.requests[-1].text

    kernel = start(sales=True)
    kernel.run(f"{WIDGETS}\n{NO_EXPORTER}")
    cell = kernel.run(prompt, "a")
    assert cell.replayed, cell.text
    assert "gave another" not in cell.text
