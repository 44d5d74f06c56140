"""The `image` command, which builds the image that the `container` boundary runs."""

import subprocess
import tempfile
from pathlib import Path

from agentcell.cli.terminal import say
from agentcell.errors import SetupError
from agentcell.workcell.sandbox.boundary import forget_choices
from agentcell.workcell.sandbox.container import CONTAINERFILE, IMAGE, engines


def image(base: str | None) -> None:
    engine = engines()[0]
    options = [f"--file={CONTAINERFILE}", f"--tag={IMAGE}", *([f"--build-arg=BASE={base}"] if base else [])]
    with (
        tempfile.TemporaryDirectory() as nothing,
        subprocess.Popen(  # Through a pipe, since a notebook does not show what a child prints.
            [engine, "build", *options, nothing],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as build,
    ):
        for line in build.stdout or ():
            say(line.rstrip())
    if build.returncode:
        raise SetupError(f"{Path(engine).name} could not build the image. Its last lines above say why.")
    forget_choices()
    say(f"Built {IMAGE}. A kernel that is already running uses it after a restart.")
