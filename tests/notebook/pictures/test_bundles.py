"""What a model gets of an output, and of a chart, an image or a styled table. No exporter runs here."""

import base64
import io
import subprocess
import sys

import pandas as pd
import pytest
from IPython import display
from IPython.core.formatters import DisplayFormatter
from PIL import Image

from agentcell.notebook.data import bundle_parts, digest, is_visual, visual_parts
from agentcell.notebook.data.pictures import export
from agentcell.notebook.steps.capture import Capture

SALES = pd.DataFrame({"region": ["north", "south"], "profit": [10.5, -4.25], "secret": ["s1", "s2"]})
NO_PICTURE = "not a picture: drawing it needs `agentcell[charts]`"


@pytest.fixture(autouse=True)
def no_exporter(monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)


def shown(value):
    return bundle_parts(DisplayFormatter().format(value)[0])


def text(parts):
    return "\n".join(part.text for part in parts)


def file(form, size=(8, 8)):
    Image.new("RGB", size, "red").save(data := io.BytesIO(), form)
    return data.getvalue()


@pytest.mark.parametrize("form", ["png", "jpeg", "gif", "webp"])
def test_an_image_comes_as_bytes_as_base64_or_inside_html(form):
    data, mime = file(form), f"image/{form}"
    encoded = base64.encodebytes(data).decode()
    for bundle in (
        {mime: data, "text/plain": "<Image>"},
        {mime: encoded},
        {mime: encoded.splitlines(keepends=True)},
        {"text/html": f'<img alt="" src="data:{mime};base64,{encoded}">'},
    ):
        assert [(part.mime, part.data) for part in bundle_parts(bundle)] == [(mime, data)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (display.Markdown("**Up** 3%"), "**Up** 3%"),
        (display.Latex(r"$x^2$"), "$x^2$"),
        (display.JSON({"a": [1]}), '{"a": [1]}'),
        (SALES, repr(SALES)),
        (display.HTML("3 x 10<sup>5</sup>"), "3 x 10^5"),
        (
            display.HTML("<style>p{}</style><h3>A &amp; B</h3><ul><li>net_sales<li>2</ul><script>x</script>"),
            "### A & B\n\n- net_sales\n- 2",
        ),
        (
            display.IFrame("map.html", 1, 1),
            "[An interactive output was shown to the user. You cannot see it.]",
        ),
        (
            display.Image(url="a.png"),
            "[It shows an image from a file or a URL, which is not loaded for you.]",
        ),
    ],
)
def test_the_form_that_reads_best_is_chosen(value, expected):
    assert text(shown(value)) == expected


def test_a_wide_polars_table_has_the_columns_that_the_person_sees():
    import polars as pl

    said = text(shown(pl.DataFrame({f"c{n}": [n * 1111] for n in range(12)})))
    assert "| 4444 | 5555 | 6666 |" in said


def test_an_animated_chart_says_that_it_has_more_frames():
    import plotly.express as px

    assert "2 frames" in text(visual_parts(px.bar(SALES, y="profit", animation_frame="region")))


def test_measurements_with_gaps_keep_their_shades():
    heights = Image.new("F", (4, 1))
    heights.putdata([float("nan"), 1000, 1001, float("-inf")])
    picture = Image.open(io.BytesIO(visual_parts(heights)[-1].data)).convert("L")
    assert [picture.getpixel((x, 0)) for x in (1, 2)] == [0, 255]


def test_a_styled_table_gives_the_values_that_it_shows_in_their_columns():
    index = pd.MultiIndex.from_tuples([("2024", "q1"), ("2024", "q2")])
    styler = SALES.set_index(index).style.highlight_max("profit").format("{:.1f} €", "profit")
    styler = styler.hide(["secret"], axis="columns").set_caption("Profit")
    for parts in (shown(styler), visual_parts(styler)):
        assert "| 2024 | q1 | north | 10.5 € |\n| 2024 | q2 | south | -4.2 € |" in text(parts)
        assert "Profit" in text(parts)
        assert not any(word in text(parts) for word in ("s1", "yellow", "<"))


def test_without_an_exporter_an_altair_chart_gives_an_account():
    import altair as alt

    bars = alt.Chart(SALES, title="Profit").mark_bar().encode(x="region", y="sum(profit)")
    with alt.renderers.enable("mimetype"):
        by_type = shown(bars)
    for parts in (shown(bars), by_type, visual_parts(bars), bundle_parts({"text/html": bars.to_html()})):
        assert text(parts).startswith(
            "A Vega-Lite chart.\nTitle: 'Profit'\nMark: bar\n- x: field: region, type: nominal\n"
            "- y: aggregate: sum, field: profit, type: quantitative\n"
            "Data: 2 rows\n- region: 'north', 'south'\n- profit: 10.5, -4.25\n["
        )
        assert NO_PICTURE in text(parts)
    many = alt.Chart(pd.DataFrame({"n": range(6000)})).encode(x="n")
    layers = text(visual_parts(many.mark_point() + many.mark_rule()))
    assert all(fact in layers for fact in ("Mark: point", "Mark: rule", "n: 6,000 values from 0 to 5999"))


def test_without_an_exporter_a_plotly_chart_gives_an_account():
    import plotly.graph_objects as go

    layout = {"title": "Profit", "yaxis": {"title": "€", "type": "log"}}
    figure = go.Figure(go.Bar(x=SALES.region, y=SALES.profit, name="2024"), layout)
    for parts in (
        bundle_parts({"application/vnd.plotly.v1+json": figure.to_dict()}),
        bundle_parts({"text/html": figure.to_html(include_plotlyjs=True, full_html=False)}),
        visual_parts(figure),
    ):
        assert text(parts).startswith(
            "A Plotly chart.\nTitle: 'Profit'\nyaxis: '€', type log\n"
            "Trace 1: bar, '2024'; x: 'north', 'south'; y: 10.5, -4.25\n["
        )
        assert NO_PICTURE in text(parts)


def test_without_an_exporter_an_svg_gives_its_words():
    svg = '<svg><rect/><text x="1">A &amp; B</text></svg>'
    for parts in (shown(display.SVG(svg)), shown(display.HTML(svg)), visual_parts(display.SVG(svg))):
        assert text(parts).startswith("An SVG.\nShapes: 1 rect\nText: 'A & B'\n[That is an account")


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("vegalite", {"layer": [{"data": {"url": "sales.csv"}, "mark": "bar"}]}),
        ("vegalite", {"mark": "image", "encoding": {"url": {"field": "a"}}}),
        ("vega", {"data": [{"name": "a", "url": {"signal": "b"}}]}),
        ("plotly", {"data": [], "layout": {"images": [{"source": "file:///logo.png"}]}}),
        ("plotly", {"data": [{"type": "choropleth"}]}),
        ("plotly", {"data": [{"type": "scattermap"}]}),
    ],
)
def test_a_chart_that_names_a_file_or_a_url_is_not_drawn(kind, spec):
    assert "needs a file or a URL" in text(bundle_parts({f"application/vnd.{kind}.v5+json": spec}))


def test_a_column_or_a_link_that_only_looks_like_an_address_does_not_count():
    rows = {"mark": "bar", "data": {"values": [{"url": "a"}]}}
    flows = {"data": [{"type": "sankey", "link": {"source": [0]}}, {"type": "heatmap"}]}
    assert NO_PICTURE in text(bundle_parts({"application/vnd.vegalite.v5+json": rows}))
    assert NO_PICTURE in text(bundle_parts({"application/vnd.plotly.v1+json": flows}))


def test_images_in_variables_are_scaled_and_left_as_they_were():
    data = file("png", (4000, 40))
    for value in (Image.open(io.BytesIO(data)), display.Image(data)):
        before = digest(value)
        assert is_visual(value)
        assert Image.open(io.BytesIO(visual_parts(value)[-1].data)).size == (2000, 20)
        assert digest(value) == before


@pytest.mark.parametrize(
    "bundle",
    [
        {"image/png": "not base64"},
        {"image/png": b"\x89PNG"},
        {"application/vnd.plotly.v1+json": [1]},
        {"application/vnd.vegalite.v5+json": {"encoding": 3}},
        {"application/vnd.jupyter.widget-view+json": {}},
        {"text/plain": "caf\udce9"},
        {"text/html": "<table><tr><td colspan=99999999 rowspan=9>x" + "<p>word " * 2000},
    ],
)
def test_a_damaged_or_huge_output_gives_a_bounded_text(bundle):
    assert 0 < len(text(bundle_parts(bundle)).encode()) < 9000


def test_no_library_is_imported_before_it_is_needed():
    code = "import sys, agentcell.notebook.data; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"altair", "plotly", "kaleido", "vl_convert", "PIL", "bs4"}


def test_a_step_that_is_stopped_draws_nothing_and_keeps_its_accounts():
    def stopped():
        raise KeyboardInterrupt

    capture = Capture(None, None, None, wording=2)
    capture.publish({"image/svg+xml": "<svg><text>Up</text></svg>"})
    account, note = capture.chunks(stopped, draw=True)
    assert "'Up'" in account.text
    assert "it was not drawn" in note.text
