"""Which stored turns and threads are a notebook's, beside its copies and notebooks with the same cell ids."""

import json
import shutil
import uuid
from datetime import UTC, datetime

import pytest

from agentcell import SQLStore
from agentcell.notebook.conversation.stored_turns import STAMP_KEY, StoredTurns
from agentcell.notebook.conversation.thread_names import ThreadNames, stamp_of
from agentcell.notebook.replay.cell_metadata import text_hash
from agentcell.threads.store import Turn

DRAWN = "5f3a9c1e"


@pytest.fixture
def store(tmp_path):
    return SQLStore(tmp_path / "threads.db")


@pytest.fixture
def notebook(store, tmp_path):
    """Gives the names of a notebook whose one cell asks `prompt`. A file that is missing is written."""

    def notebook(name, id, cell="1", prompt="Go on"):
        if not (path := tmp_path / name).exists():
            path.write_text(json.dumps({"metadata": {"agentcell": {"id": id}}}))
        return ThreadNames(store, StoredTurns(), stamp_of(str(path), id), (), {cell: {text_hash(prompt)}})

    return notebook


def ask(names, thread=None, *, is_stamped=True):
    """Store a turn of a notebook's cell."""
    store, thread, id = names.store, thread or names.stamp.path, uuid.uuid4().hex
    metadata = {"agentcell": {"id": id, "key": "key", "cell": {"id": next(iter(names.cells))}}}
    metadata |= {STAMP_KEY: names.stamp.model_dump()} if is_stamped else {}
    facts = {"provider": "fake", "model": None, "fingerprint": "", "events": (), "metadata": metadata}
    turn = Turn(
        id=id, parent=store.head(thread), thread=thread, created=datetime.now(UTC), prompt="Go on", **facts
    )
    store.commit(turn, None, store.acquire(thread))
    return names.stored.one(store, id)


def head(names):
    return names.store.head(names.claim_path())


@pytest.mark.parametrize("cell", ["1", DRAWN])
def test_equal_cell_ids_take_no_other_notebooks_thread(notebook, cell):
    turn = ask(sales := notebook("sales.ipynb", "sales", cell))
    staff = notebook("staff.ipynb", "staff", cell)
    assert (head(staff), staff.has(turn), head(sales)) == (None, False, turn.id)


@pytest.mark.parametrize(("cell", "is_kept"), [("1", False), (DRAWN, True)])
def test_only_a_drawn_cell_id_stands_in_for_the_notebooks(notebook, tmp_path, cell, is_kept):
    ask(notebook("unsaved.ipynb", "lost", cell))
    assert bool(head(notebook("unsaved.ipynb", "new", cell))) == is_kept

    ask(notebook("old.ipynb", "", cell), is_stamped=False)
    (tmp_path / "old.ipynb").unlink()
    assert bool(head(notebook("renamed.ipynb", "renamed", cell))) == is_kept


@pytest.mark.parametrize(("prompt", "is_kept"), [("Go on", True), ("Another", False)])
def test_a_numbered_cell_has_an_unstamped_turn_only_with_its_prompt(notebook, prompt, is_kept):
    turn = ask(notebook("old.ipynb", ""), is_stamped=False)
    names = notebook("old.ipynb", "new", prompt=prompt)
    assert (bool(head(names)), names.has_lost(turn)) == (is_kept, is_kept)


def test_a_renamed_original_keeps_its_threads_from_a_copy(notebook, tmp_path):
    original = notebook("first.ipynb", "same", DRAWN)
    turn, _ = ask(original), ask(original, "alt")
    shutil.copy(tmp_path / "first.ipynb", tmp_path / "copy.ipynb")
    (tmp_path / "first.ipynb").rename(tmp_path / "final.ipynb")
    copy, final = notebook("copy.ipynb", "same", DRAWN), notebook("final.ipynb", "same", DRAWN)
    assert (head(copy), copy.has_lost(turn)) == (None, False)
    assert copy.of_fork("alt", is_answered=True).endswith("copy.ipynb~alt")
    assert (head(final), final.has_lost(turn)) == (turn.id, True)
    assert final.of_fork("alt", is_answered=True) == "alt"


def test_a_copys_fork_is_not_that_of_a_later_file_of_its_name(notebook):
    copy = notebook("copy.ipynb", "copy")
    ask(copy, private := f"{copy.stamp.path}~alt")
    assert copy.of_named("alt") == private
    assert notebook("copy.ipynb", "later").of_named("alt") == "alt"
