"""The search for sensitive changes does bounded work, and reports only what changed."""

import os
from collections import Counter
from contextlib import contextmanager

import pytest

from fake_provider import Fake
from support import notices

LISTED = 5000


def fill(folder, count, name="{}.png"):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / name.format(number)).touch()


@pytest.fixture
def changed(make):
    """Runs a shell command as a turn, and gives the names that the turn reports."""
    thread = make(Fake(), boundary="host").thread("main")

    def changed(command):
        told = "".join(notices(thread.run(f">>> assert not os.system({command!r})")))
        return told.removeprefix("Changed during this turn: ").partition(". Other")[0]

    return changed


@pytest.mark.parametrize("folder", [".", ".github"])
def test_the_work_stops_growing(changed, workspace, monkeypatch, folder):
    work, scandir, lstat = Counter(), os.scandir, os.lstat

    def count(kind, path, value):
        work[kind] += str(path).startswith(str(workspace))
        return value

    @contextmanager
    def counted_scandir(path):
        with scandir(path) as entries:
            yield (count("entries", path, entry) for entry in entries)

    def measure():
        work.clear()
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", counted_scandir)
            patch.setattr(os, "lstat", lambda path, **more: lstat(count("stats", path, path), **more))
            assert changed("true") == ""
        return dict(work)

    changed("true")
    fill(workspace / folder, LISTED + 100)
    smaller = measure()
    fill(workspace / folder, 3 * LISTED)
    assert measure() == smaller
    assert 2 * LISTED <= smaller["entries"] <= 2 * LISTED + 10


def test_well_known_names_are_reported_beyond_the_limit(changed, workspace):
    fill(workspace, 3 * LISTED)
    changed("touch Makefile .envrc; mkdir -p .git/hooks")
    command = "echo >> Makefile; rm .envrc; mkdir .vscode; touch .vscode/tasks.json .git/hooks/x"
    assert changed(f"{command} CLAUDE.local.md random.py anyio.py notes.md") == (
        ".envrc, .git/hooks/x, .vscode/tasks.json, CLAUDE.local.md, Makefile, anyio.py, random.py"
    )


def test_crossing_the_limit_reports_nothing_that_stayed(changed, workspace):
    fill(workspace, 200, "{}.pth")
    assert changed(f"seq -f %g.png {2 * LISTED} | xargs touch") == ""
    assert changed(f"seq -f %g.jpg {LISTED} | xargs touch") == ""
    assert changed("rm *.png *.jpg") == ""
    assert changed("rm 7.pth; touch new.pth") == "7.pth, new.pth"


def test_what_is_pushed_out_of_the_searched_part_is_not_reported(changed, workspace):
    fill(workspace / ".github", 600, "b{}")
    for number in range(520):
        (workspace / f"repo{number}").mkdir()
        (workspace / f"repo{number}" / ".git").touch()
    assert changed("mkdir a1 a2; touch .github/a") == ".github/a"
    assert changed("rmdir a1 a2; rm .github/a") == ".github/a"


def test_a_folder_that_becomes_a_link_is_reported(changed, workspace):
    (workspace / ".vscode").mkdir()
    assert changed("rmdir .vscode; ln -s elsewhere .vscode") == ".vscode"


def test_many_nested_repositories_share_one_limit(changed, workspace, monkeypatch):
    for number in range(40):
        (workspace / f"repo{number}" / ".git").mkdir(parents=True)
        fill(workspace / f"repo{number}" / ".git" / "hooks", 400)
    (workspace / ".git" / "hooks").mkdir(parents=True)
    seen, lstat = set(), os.lstat
    monkeypatch.setattr(os, "lstat", lambda path, **more: seen.add(str(path)) or lstat(path, **more))
    assert changed("touch .git/hooks/x") == ".git/hooks/x"
    assert len([path for path in seen if "/hooks/" in path]) < LISTED + 500
