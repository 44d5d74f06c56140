"""Images in rows: the model sees them, and answers are stored by their content."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from PIL import Image
from pydantic import BaseModel

from agentcell import UsageError
from fake_rows import replying, row_of

RED, BLUE = [255, 0, 0], [0, 0, 255]


class Listing(BaseModel):
    photos: list[Path]


@dataclass
class Scan:
    page: object


def square(colour, side=8):
    return Image.new("RGB", (side, side), tuple(colour))


def saved(colour, path, form=None):
    square(colour).save(path, form)
    return path


@pytest.fixture
def look(make, sent):
    """Maps with a model that answers with the colour of each image that it gets."""

    def reply(prompt, _host):
        sent.append(row_of(prompt.text))
        return [Image.open(io.BytesIO(image.data)).convert("RGB").getpixel((0, 0)) for image in prompt.images]

    agent = make(replying(reply))
    return lambda rows, prompt="Look.", **options: agent.map(prompt, rows, output=list[list[int]], **options)


def test_the_model_sees_an_image_however_a_row_holds_it(look, sent, tmp_path):
    red, blue = saved(RED, tmp_path / "cat.PNG"), saved(BLUE, tmp_path / "dog.tiff")
    rows = [
        red,
        square(BLUE, 3000),
        {"bytes": red.read_bytes(), "path": None},
        {"before": blue, "after": [Image.open(io.BytesIO(red.read_bytes()))]},
        Listing(photos=[red, blue]),
        Scan(saved(BLUE, tmp_path / "no-suffix", "PNG")),
    ]
    answers = look(rows, concurrency=1, rows_per_request=5)
    assert answers.values == [[RED], [BLUE], [RED], [BLUE, RED], [RED, BLUE], [BLUE]]
    assert sent[3] == {"before": "<image 1>", "after": ["<image 2>"]}
    assert "cat" not in str(sent)
    assert "&lt;image 1&gt;" in answers._repr_html_()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_holds_images_and_the_prompts_own_come_first(look, tmp_path, frame):
    table = frame({"n": [1, 2], "photo": [square(RED), square(BLUE)]})
    answers = look(table, ["Like this one?", saved(BLUE, tmp_path / "example.png")])
    assert answers.values == [[BLUE, RED], [BLUE, BLUE]]
    assert len(answers.to_frame()) == 2


def test_text_and_other_paths_open_no_file(look, sent, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("private")
    os.mkfifo(pipe := tmp_path / "pipe")
    rows = [str(saved(RED, tmp_path / "a.png")), notes, pipe, tmp_path]
    assert look(rows, concurrency=1).values == [[]] * 4
    assert sent == list(map(str, rows))


def test_answers_go_by_an_images_content(look, sent, tmp_path):
    photo, canvas = saved(RED, tmp_path / "a.png"), square(RED)
    look([photo, canvas])
    assert look([photo.rename(tmp_path / "b.png"), square(RED)], token_budget=0).values == [[RED], [RED]]
    canvas.putpixel((0, 0), tuple(BLUE))
    assert look([saved(BLUE, photo), canvas]).values == [[BLUE], [BLUE]]
    assert look(["<image 1>"]).values == [[]]


def test_a_damaged_or_changing_image_fails_its_row_alone(make, tmp_path):
    def reply(_prompt, _host):
        saved(BLUE, changing)
        return "Seen."

    (damaged := tmp_path / "page.jpg").write_text("<html>404</html>")
    changing = saved(RED, tmp_path / "a.png")
    answers = make(replying(reply)).map("Look.", [square(RED), damaged, changing], concurrency=1)
    assert answers.values == ["Seen.", None, None]
    assert "page.jpg is damaged" in str(answers.errors[1])
    assert "a.png has changed" in str(answers.errors[2])


def test_an_image_that_is_not_there_is_refused_before_any_row_is_sent(look, sent, tmp_path):
    with Image.open(saved(RED, tmp_path / "a.png")) as closed:
        pass
    for row, message in [
        (Path("gone.png"), "Row 1 cannot be sent. There is no file gone.png"),
        (closed, "was closed"),
        ([square(RED)] * 21, "over 20 images"),
    ]:
        with pytest.raises(UsageError, match=message):
            look(["fine", row])
    assert sent == []


def test_a_buffer_from_a_database_is_an_image_like_its_bytes(quick):
    Image.new("L", (2, 2)).save(file := io.BytesIO(), "PNG")
    answers = quick().map("Go.", [file.getvalue(), memoryview(file.getvalue()), bytearray(file.getvalue())])
    assert (answers.values, answers.progress.reused) == (["<image 1>"] * 3, 2)
