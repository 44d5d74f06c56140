"""Images are scaled to what providers take, and left alone if they fit."""

import io
import random
import struct
import zlib

import pytest
from PIL import Image

from agentcell import tool
from agentcell.agents.inputs.images import MAX_BYTES, ImageError, fit_image
from agentcell.agents.inputs.prompts import read_prompt
from agentcell.testing import Call
from agentcell.toolsy import Chunk


def file(image, form="png", **options):
    image.save(data := io.BytesIO(), form, **options)
    return data.getvalue()


def opened(part):
    image = Image.open(io.BytesIO(part.data))
    assert image.get_format_mimetype() == part.mime
    assert len(part.data) <= MAX_BYTES
    return image


def noise(width, height):
    pixels = random.Random(0).randbytes(width * height * 3)
    return file(Image.frombytes("RGB", (width, height), pixels), compress_level=0)


@pytest.mark.parametrize("form", ["png", "jpeg", "gif", "webp"])
def test_an_image_that_fits_keeps_its_bytes(form):
    data = file(Image.new("RGB", (2000, 10)), form)
    assert (fit_image(data).mime, fit_image(data).data) == (f"image/{form}", data)


def test_a_prompts_image_keeps_its_bytes_and_so_its_batch_key_unless_providers_refuse_it():
    wide, wider = (file(Image.new("L", (width, 90))) for width in (8000, 9000))
    kept, scaled, lighter = read_prompt(["Look", wide, wider, noise(1200, 1200)]).attachments
    assert kept.parts[0].data == wide
    assert opened(scaled.parts[0]).size == (2000, 20)
    assert opened(lighter.parts[0]).size == (1200, 1200)


@pytest.mark.parametrize(
    ("mode", "form"),
    [("1", "png"), ("P", "gif"), ("LA", "png"), ("CMYK", "jpeg"), ("RGB", "bmp"), ("F", "tiff")],
)
def test_any_mode_and_shape_is_scaled(mode, form):
    assert opened(fit_image(file(Image.new(mode, (9000, 1)), form))).size == (2000, 1)


def test_scaling_keeps_what_a_viewer_would_show():
    assert opened(fit_image(file(Image.new("RGBA", (4000, 2))))).getpixel((0, 0)) == (255, 255, 255)

    (exif := Image.Exif())[0x0112] = 6  # A photo that was taken upright.
    assert opened(fit_image(file(Image.new("RGB", (4000, 40)), "jpeg", exif=exif))).size == (20, 2000)

    deep = Image.new("I;16", (4000, 2))
    deep.putdata([*range(1000, 41000, 10)] * 2)
    assert opened(fit_image(file(deep))).getpixel((1000, 0))[0] == pytest.approx(128, abs=2)

    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    still = opened(fit_image(file(red, "gif", save_all=True, append_images=[blue])))
    assert (still.format, still.getpixel((0, 0))) == ("PNG", (255, 0, 0))


def test_pillows_own_limit_does_not_apply_but_a_size_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)
    data = file(Image.new("L", (4000, 20)))
    assert opened(fit_image(data)).size == (2000, 10)
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + data[24:29]
    with pytest.raises(ImageError, match="has over 500,000,000 pixels"):
        fit_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_a_tools_image_is_scaled_and_a_damaged_one_is_named(fake_model, make):
    @tool(read_only=True)
    def plot():
        yield Chunk(noise(2500, 600), "image/png")
        yield Chunk(b"\x89PNG oops", "image/png")

    fake_model.script(Call("plot"), "Done.")
    scaled, damaged = make(tools=[plot]).run("Go").transcript.steps[0].result.parts
    assert opened(scaled).size == (2000, 480)
    assert damaged.text == "[9 bytes of image/png left out: it is damaged, or not an image]"
