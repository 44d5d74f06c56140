"""Charts drawn by the real exporters."""

import base64
import io
import json
import socket
import subprocess

import pandas as pd
import psutil
import pytest
from PIL import Image

from agentcell.notebook.data import bundle_parts, visual_parts
from agentcell.notebook.data.pictures import export

SALES = pd.DataFrame({"region": ["north", "south"], "profit": [10, 4]})
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def colours(png):
    """Those that cover at least a fiftieth of a picture."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    area = image.width * image.height
    return {colour for count, colour in image.getcolors(area) if count > area / 50}


@pytest.fixture
def private(tmp_path):
    """A blue image that no chart may show."""
    Image.new("RGB", (50, 50), BLUE).save(path := tmp_path / "private.png")
    return path


@pytest.fixture
def url():
    """The address of a server that nothing may call."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_altairs_default_output_is_drawn_once(monkeypatch):
    import altair as alt

    chart = alt.Chart(SALES).mark_bar(color="red").encode(x="region", y="profit")
    account, picture = bundle_parts(chart._repr_mimebundle_())
    assert "Mark: bar" in account.text
    assert {RED, WHITE} <= colours(picture.data)
    monkeypatch.delattr(export, "_run")
    assert bundle_parts(chart._repr_mimebundle_())[1] == picture


def test_an_svg_is_drawn_on_white_at_any_size_without_what_it_refers_to(private, url):
    Image.new("RGB", (5, 5), RED).save(red := io.BytesIO(), "png")
    embedded = f"data:image/png;base64,{base64.b64encode(red.getvalue()).decode()}"
    svg = f"""<svg width="900in" height="900in" viewBox="0 0 4 4">
        <image href="{embedded}" width="1" height="1"/><image href="{private}" x="1" width="1" height="1"/>
        <image xlink:href="{private}" x="2" width="1" height="1"/><image href="{url}" width="1" height="1"/>
        <filter id="f"><feImage href="{private}"/></filter><rect y="2" width="1" height="1" filter="url(#f)"/>
        </svg>"""
    assert colours(bundle_parts({"image/svg+xml": svg})[1].data) == {RED, WHITE}


def test_the_vega_exporter_itself_loads_nothing(private, url):
    rows = [{"a": str(private)}, {"a": private.as_uri()}, {"a": url}]
    mark = {"type": "image", "width": 50, "height": 50}
    images = {"data": {"values": rows}, "mark": mark, "encoding": {"url": {"field": "a"}}}
    assert BLUE not in colours(export._run(json.dumps(["vegalite", images]).encode()))
    with pytest.raises(export.ExportError, match="not allowed"):
        export._run(json.dumps(["vegalite", {"data": {"url": url}, "mark": "point"}]).encode())


@pytest.mark.browser
def test_a_plotly_chart_is_drawn_and_its_exporter_itself_loads_nothing(private, url, monkeypatch):
    import plotly.graph_objects as go

    monkeypatch.setattr(export.Chart, "needs_outside", False)
    figure = go.Figure(go.Bar(x=SALES.region, y=SALES.profit, marker_color="red"))
    for source in (private.as_uri(), url):
        figure.add_layout_image(source=source, x=0, y=1, sizex=0.5, sizey=0.5)
    seen = colours(visual_parts(figure)[1].data)
    assert RED in seen
    assert BLUE not in seen


def test_a_chart_that_cannot_be_drawn_says_why():
    assert "not a picture: its exporter failed" in bundle_parts({"image/svg+xml": "<svg><g></svg>"})[1].text


def test_a_timeout_and_an_interrupt_end_the_exporter(monkeypatch):
    before, bundle = psutil.Process().children(), {"image/svg+xml": "<svg/>"}
    monkeypatch.setattr(export, "_SECONDS", 0)
    assert "took over 0 s" in bundle_parts(bundle)[1].text
    wait = subprocess.Popen.wait

    def interrupted(process, timeout=None):
        if timeout is not None:
            raise KeyboardInterrupt
        return wait(process)

    monkeypatch.setattr(subprocess.Popen, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bundle_parts(bundle)
    assert set(psutil.Process().children()) <= set(before)
