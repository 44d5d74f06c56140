"""What a mention says of models, labelled arrays, maps, containers and files."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from agentcell.notebook.data import describe, description, source_of

SALES = pd.DataFrame({"shop": list("abab"), "units": [1.0, 2, 3, 5], "price": [10.0, 21, 29, 52]})


@pytest.mark.slow
def test_a_pipelines_weights_have_the_names_of_its_last_steps_inputs():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge())
    assert describe("model", model).endswith("It is not fitted.")
    search = GridSearchCV(model, {"ridge__alpha": [0.1, 9]}, cv=2).fit(SALES[["shop", "units"]], SALES.price)
    text, weights = describe("search", search), search.best_estimator_[-1].coef_
    assert "Best of its search: {'ridge__alpha': 0.1}" in text
    assert "Inputs: 'shop', 'units'" in text
    assert f"the largest 3 of 3: 'remainder__units' {weights[2]:.6g}, 'onehotencoder__shop_" in text
    assert source_of(search).is_private


@pytest.mark.slow
def test_a_regression_gives_its_summary_without_the_clock():
    import statsmodels.formula.api as smf

    result = smf.ols("price ~ units", SALES).fit()
    text = describe("result", result)
    assert "Formula: 'price ~ units'" in text
    assert f"units  {result.params['units']:.4f}  {result.bse['units']:.3f}" in text
    assert "R-squared" in text
    assert "Date:" not in text
    assert "Time:" not in text


@pytest.mark.slow
def test_a_dataset_is_described_and_not_loaded():
    import dask
    import dask.array
    import xarray

    rain = dask.array.from_delayed(dask.delayed(pytest.fail)("It was loaded."), (2,), float)
    variables = {"heat": (("day", "lat"), [[1.5, np.nan], [3, 4]], {"units": "K"}), "rain": ("day", rain)}
    days = pd.date_range("2024", periods=2)
    weather = xarray.Dataset(variables, {"day": days, "lat": [50, 40]}, {"source": "made up"})
    lines = describe("weather", weather).splitlines()
    assert lines[:2] == ["weather: xarray Dataset, 2 x 2", "Dimensions: day (2), lat (2)"]
    assert lines[4:] == [
        "- 'lat': (lat) int64; from 50 to 40",
        "Variables:",
        "- 'heat': (day, lat) float64; 1.5 to 4.0, 1 NaN; units='K'",
        "- 'rain': (day) float64; not loaded",
        "Attributes: source='made up'",
    ]
    assert lines[6] in describe("heat", weather.heat)


@pytest.mark.slow
def test_a_geographic_frame_gives_its_system_and_bounds():
    import geopandas

    shops = geopandas.GeoDataFrame(
        SALES, geometry=geopandas.points_from_xy(SALES.units, SALES.price), crs=4326
    )
    text = describe("shops", shops)
    assert "Geometry 'geometry': 4 Point; CRS EPSG:4326 (WGS 84), in degrees; x 1 to 5, y 10 to 52" in text
    assert "- 'price': float64, 0 null, 10.0 to 52.0" in text
    assert "- 'geometry': geometry, 0 null" in text
    assert "no CRS" in describe("points", shops.geometry.set_crs(None, allow_override=True))


def test_a_container_of_tables_is_listed_by_path():
    tables = {"sales": SALES, 2024: [pl.LazyFrame({"a": [1]})]}
    assert describe("tables", tables).splitlines()[2:] == [
        "- ['sales']: pandas DataFrame, 4 rows x 3 columns: 'shop', 'units', 'price'",
        "- [2024][0]: polars LazyFrame, not collected: 'a'",
    ]
    assert not source_of(tables).is_private
    for other in ("key", {"token": "key"}, [SALES, "key"], []):
        assert source_of(tables | {"other": other}).is_private
    assert source_of(type("Settings", (dict,), {})(tables)).is_private
    assert "more entries are left out" in describe("many", dict.fromkeys(range(5000), SALES))


def test_only_a_mentioned_value_describes_itself():
    class Experiment:
        def _repr_llm_(self):
            return "Three arms."

    assert description("trial", Experiment(), is_mentioned=True)[0].text == "trial: Experiment\nThree arms."
    assert "arms" not in describe("trial", Experiment())


def test_a_path_shows_a_data_file_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.CSV").write_bytes("\ufeffshop;price\r\nZoë;1,5\r\n".encode())
    Path("a.tsv.gz").write_bytes(gzip.compress(b"shop\tprice\nZo\xeb\t1"))
    Path("key.json").write_text(json.dumps({"private_key": "made-up"}))
    Path(".env").write_text("KEY=made-up")
    pl.DataFrame({"price": [1.5]}).write_parquet("a[1].parquet")
    with zipfile.ZipFile("a.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", '<sheets><sheet name="P&amp;L" sheetId="1"/></sheets>')
    endings = {
        "a.CSV": "UTF-8:\nshop;price\nZoë;1,5",
        "a.tsv.gz": "shop\\tprice\nZo\\xeb\\t1",
        "key.json": "The keys of its object: 'private_key' (str)",
        ".env": "A file of 11 bytes.",
        "a.xlsx": "Sheets: 'P&L'",
        "gone.csv": "There is no file at this path.",
        ".": "'a[1].parquet', 'key.json'",
    }
    for name, ending in endings.items():
        assert describe("path", Path(name)).endswith(ending)
    assert "Columns:\n- 'price': " in describe("path", Path("a[1].parquet"))
    Image.new("RGB", (4, 4)).save("a.png")
    assert description("path", Path("a.png"))[1].mime == "image/png"
    before = source_of(Path("a.CSV")).version()
    Path("a.CSV").write_text("other")
    assert source_of(Path("a.CSV")).version() != before
