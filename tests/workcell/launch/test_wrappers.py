"""CLIs behind shims and wrappers, each laid out in the user's home as its installer does."""

import os
from contextlib import suppress
from dataclasses import replace

import pytest

from agentcell import RunError, cli
from agentcell.errors import SetupError
from fake_provider import Fake
from support import notices

pytestmark = pytest.mark.usefixtures("bubblewrap")

NODE = '#!/bin/sh\nexec /bin/sh "$@"'
"""A stand-in for Node.js, whose programs are shell scripts."""


class Wrapped(Fake):
    spec = replace(
        Fake.spec, command="mycli", bundled="mycli_wheel/mycli", unsafe_flags=frozenset({"--yolo"})
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    path.chmod(0o700)
    return path


def write_cli(path, name, interpreter="/bin/sh"):
    """Write a CLI that tells its name as its version, and in the variable WHICH."""
    body = f'[ "$1" = --version ] && echo {name} && exit\nWHICH={name} exec python "$@"'
    return write(path, f"#!{interpreter}\n{body}")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture
def on_path(monkeypatch):
    return lambda *folders: monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)


@pytest.fixture
def bundled(tmp_path, monkeypatch):
    write(tmp_path / "site" / "mycli_wheel" / "__init__.py", "")
    monkeypatch.syspath_prepend(tmp_path / "site")
    return write_cli(tmp_path / "site" / "mycli_wheel" / "mycli", "bundled")


@pytest.fixture
def which(make):
    """Runs a turn, whose text names the CLI that ran it."""
    return lambda driver=None, boundary="bubblewrap": make(driver or Wrapped(), boundary=boundary).run(
        ">>> say(os.environ['WHICH'])"
    )


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Gives the doctor's line on the CLI."""

    def doctor():
        monkeypatch.setattr("agentcell.cli.doctor.provider_names", lambda: ["mine"])
        monkeypatch.setattr("agentcell.cli.doctor.load_driver", lambda _: Wrapped())
        monkeypatch.setenv("AGENTCELL_BOUNDARY", "bubblewrap")
        with suppress(SetupError):
            cli.execute(["doctor"])
        return " ".join(capsys.readouterr().out.splitlines()[1].split())

    return doctor


@pytest.mark.parametrize("packages", ["global/5/.pnpm", "store/v11/links/@"])
def test_a_pnpm_shim_finds_its_package_and_what_that_imports(home, on_path, which, packages):
    pnpm = home / ".local/share/pnpm"
    modules = pnpm / packages / "mycli@1/node_modules"
    link(modules / "core", write_cli(pnpm / packages / "core@1/node_modules/core/main", "pnpm").parent)
    write(modules / "mycli/cli.js", f'#!/usr/bin/env node\n. "{modules}/core/main"')
    link(pnpm / "global/5/node_modules/mycli", modules / "mycli")
    write(pnpm / "node", NODE)
    shim = """\
#!/bin/sh
basedir=$(dirname "$0")
if [ -x "$basedir/node" ]; then
  exec "$basedir/node"  "$basedir/global/5/node_modules/mycli/cli.js" "$@"
fi"""
    on_path(write(pnpm / "mycli", shim).parent)
    result = which()
    assert (result.text, notices(result)) == ("pnpm", [])


@pytest.mark.parametrize("boundary", ["bubblewrap", "host"])
@pytest.mark.parametrize(("manager", "shims"), [("asdf", ".asdf/shims"), ("volta", ".volta/bin")])
def test_a_version_manager_is_asked_for_the_cli_and_for_node(
    home, workspace, monkeypatch, on_path, which, manager, shims, boundary
):
    versions, shims = home / f".{manager}/installs", home / shims
    write(versions / "node/bin/node", NODE)
    write_cli(versions / "mycli/bin/mycli", manager, "/usr/bin/env node")
    write(home / ".tool-versions", str(versions))
    write(workspace / ".tool-versions", "/nowhere")
    monkeypatch.chdir(workspace)
    write(home / "bin" / manager, '#!/bin/sh\n[ "$1" = which ] && echo "$(cat .tool-versions)/$2/bin/$2"')
    for name in ("node", "mycli"):
        write(shims / name, "#!/bin/sh\necho No version is set. >&2; exit 126")
    on_path(shims, home / "bin")
    result = which(boundary=boundary)
    assert (result.text, notices(result)) == (manager, [])


def test_a_wrapper_that_names_its_program_runs_and_shows_no_other_file(home, on_path, bundled, make):
    real, key = write_cli(home / "opt/mycli", "wrapped"), home / "key"
    key.write_text("private")
    on_path(write(home / "bin/mycli", f'#!/bin/sh\nexec env KEY={key} \\\n  {real} "$@" # {key}').parent)
    result = make(Wrapped()).run(f">>> say(os.environ['WHICH'] + str(os.path.exists('{key}')))")
    assert (result.text, notices(result)) == ("wrappedFalse", [])


def test_a_wrapper_in_the_workspace_cannot_widen_the_boundary(home, workspace, on_path, bundled, which):
    real = write_cli(home / "opt/mycli", "wrapped")
    on_path(write(workspace / "bin/mycli", f'#!/bin/sh\nexec {real} "$@"').parent)
    assert which().text == "bundled"


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ('#!/bin/sh\nexec "$HOME/opt/mycli" "$@"', "does not run without"),
        ("#!/usr/bin/env python\nopen('{}')", "does not run without your own files and variables (FileNot"),
        ('#!/bin/sh\nexec {} --yolo "$@"', "adds --yolo"),
        ('#!/bin/sh\nexport MYCLI_CONFIG_DIR=~/.work\nexec {} "$@"', "sets MYCLI_CONFIG_DIR"),
    ],
)
def test_a_faulty_wrapper_gives_way_to_the_next_on_path_and_then_to_the_bundled_cli(
    home, on_path, bundled, which, doctor, script, fault
):
    real = write_cli(home / "opt/mycli", "next")
    wrapper = write(home / "bin/mycli", script.format(real))
    on_path(wrapper.parent, real.parent)
    assert which().text == "next"
    real.unlink()
    result = which()
    assert (result.text, result.services[0].location) == ("bundled", str(bundled))
    (notice,) = notices(result)
    assert notice.startswith(f"{wrapper} {fault}")
    assert doctor().startswith(f"note mine bundled at {bundled}. {wrapper} {fault}")


def test_a_named_wrapper_is_never_replaced(home, bundled, which):
    with pytest.raises(RunError):
        which(Wrapped(executable=write(home / "bin/mycli", '#!/bin/sh\nexec "$HOME/opt/mycli" "$@"')))


def test_a_wrapper_that_alone_knows_the_address_stays_until_that_is_given(home, on_path, bundled, which):
    real = write_cli(home / "opt/mycli", "wrapped")
    script = f'#!/bin/sh\nexport MY_BASE_URL=https://gateway.example MYCLI_HOME=/x\nexec {real} "$@"'
    on_path(write(home / "bin/mycli", script).parent)
    result = which()
    assert (result.text, "--base-url URL" in notices(result)[0]) == ("wrapped", True)
    assert which(Wrapped(base_url="https://gateway.example")).text == "bundled"


def test_a_manager_that_is_not_on_path_is_found_by_its_shim(home, monkeypatch, on_path, which, doctor):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    real = home / "data/mise/installs/mycli"
    mise = write(home / "opt/mise", f'#!/bin/sh\n[ "$1" = which ] && echo {real}')
    link(home / "data/mise/shims/mycli", mise)
    on_path(home / "data/mise/shims")
    write_cli(real, "mise")
    assert which().text == "mise"
    real.unlink()
    assert doctor().endswith("Make `mise which mycli` work in your home folder: set a default version.")


def test_the_doctor_fails_a_wrapper_that_runs_only_outside_the_boundary(home, on_path, doctor):
    settings = write(home / ".myclirc", "echo 1.0")
    on_path(write(home / "bin/mycli", f"#!/bin/sh\n. {settings}").parent)
    line = doctor()
    assert line.startswith(f"fix mine Fake at {home}/bin/mycli does not run")
    assert line.endswith("Install the CLI itself: `pip install fake`.")
