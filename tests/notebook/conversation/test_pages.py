"""Edits of a page, and the conversation that its reader expects after each."""

import shutil

import pytest

from agentcell.testing import Call, Hold
from editing import SET_UP
from support import heard, prompts_in, python


def ask(name, flags=""):
    return f"%%agent {flags}\nsay-{name}"


@pytest.fixture
def answered(open_page):
    """Opens a page of these prompts, and runs it."""

    def answered(*names, **options):
        page = open_page(SET_UP, *(ask(x) if x.isalnum() else x for x in names), **options)
        page.run_all()
        return page

    return answered


def requests_of_run_all(page, model):
    asked = len(model.requests)
    page.restart()
    page.run_all()
    return [prompts_in(request) for request in model.requests[asked:]]


def number_cells(page):
    """Do what nbstripout does to a notebook's cell ids and outputs."""
    page.save()
    page.clear_outputs()
    for number, cell in enumerate(page.cells):
        cell.id = str(number)


def stop(page, model, index, *steps):
    model.script(*steps, ["Busy. ", Hold()])
    (run,) = page.start(index)
    run.see("Busy.")
    page.kernel.interrupt()
    page.finish([run])


def test_an_inserted_cell_follows_those_above_and_the_page_settles(answered, model):
    page = answered(*"abc")
    page.insert(2, ask("x"))
    page.run(2)
    assert heard(model) == [*"ax"]
    assert [cell.metadata["agentcell"].get("outdated", False) for cell in page.cells[1:]] == [0, 0, 1, 1]
    assert requests_of_run_all(page, model) == [[*"axb"], [*"axbc"]]
    assert requests_of_run_all(page, model) == []
    page.add(ask("d"))
    assert heard(model) == [*"axbcd"]


def test_a_miss_does_not_spread_to_a_cell_whose_inputs_hold(answered, model):
    model.script("A.", python("total = 3"), "B.")
    page = answered("a", "b", AGENTCELL_APPROVE="all")
    page.edit(1, ask("edited"))
    asked = len(model.requests)
    page.restart()
    below = page.run_all()[2]
    assert (below.replayed, len(model.requests)) == (True, asked + 1)
    assert page.cells[2].metadata["agentcell"]["outdated"]


def test_a_deleted_prompt_is_never_sent_again(answered, model):
    page = answered(*"abc")
    page.delete(2)
    page.restart()
    page.run(0)
    shown = page.add("%agentcell show").stdout
    assert [name for name in "abc" if f"say-{name}" in shown] == [*"ac"]
    page.add(ask("d"))
    assert heard(model) == [*"acd"]


def test_an_edit_replaces_its_own_turn_and_no_other(answered, model):
    page = answered("a", "b", ask("aside", "--aside"), "c", ask("n", "--new"))
    page.edit(2, ask("edited"))
    page.run(2)
    assert heard(model) == ["a", "edited"]
    page.run(3)
    assert heard(model) == ["a", "edited", "aside"]
    page.insert(5, ask("d"))
    page.run(5)
    assert heard(model) == ["a", "edited", "c", "d"]


def test_a_renamed_notebook_keeps_its_conversation_and_a_new_one_of_its_name_has_none(answered, model):
    old = answered("a", path="Untitled.ipynb")
    old.rename("sales.ipynb")
    new = answered("b", path="Untitled.ipynb")
    assert heard(model) == ["b"]
    old.add(ask("c"))
    assert heard(model) == [*"ac"]
    new.add(ask("d"))
    assert heard(model) == [*"bd"]
    shown = old.kernel.run("%agentcell show sales.ipynb").stdout
    assert [name for name in "abcd" if f"say-{name}" in shown] == [*"ac"]


def test_a_copy_has_the_conversation_that_it_shows_and_forks_of_its_own(answered, open_page, model):
    original = answered("a", ask("b", "--fork alt"))
    copy = open_page(path=shutil.copy(original.save(), original.path.with_name("copy.ipynb")))
    assert requests_of_run_all(copy, model) == []
    copy.edit(2, ask("edited", "--fork alt"))
    copy.run(2)
    original.add(ask("c", "-t alt"))
    assert heard(model) == [*"abc"]

    copy.restart()
    copy.run(0)
    copy.add(ask("d"))
    assert heard(model) == [*"ad"]
    copy.kernel.run("%agentcell forget copy.ipynb")
    copy.add(ask("e"))
    assert heard(model) == [*"ade"]


def test_a_chats_turns_stand_where_its_cell_does(answered, model):
    page = answered("a", "Chat()", "d")
    for name in "bc":
        page.say(2, f"say-{name}")
    assert heard(model) == [*"abc"]
    assert requests_of_run_all(page, model) == [[*"abcd"]]
    page.say(2, "say-e")
    assert heard(model) == [*"abce"]


def test_a_notebook_runs_through_after_a_fix(open_page, model):
    page = open_page(SET_UP, "total = summ([1, 2])", AGENTCELL_APPROVE="all")
    page.try_all()
    edit = {"id": page.cells[1].id, "old": "summ", "new": "sum"}
    model.script(Call("edit_cell", edit), "It was a slip of the pen.")
    page.add("%%agent --fix")
    assert page.cells[1].source == "total = sum([1, 2])"
    assert requests_of_run_all(page, model) == []


def test_ids_that_are_positions_hold_only_within_one_kernel(start, model):
    """VS Code numbers the cells anew when it opens a notebook."""

    def run_all(first):
        kernel, uri = start(), "vscode-notebook-cell:/sales.ipynb#W{}sZmlsZQ%3D%3D"
        return kernel, [kernel.run(ask(x), uri.format(at)).replayed for at, x in enumerate("ab", first)]

    assert run_all(2)[1] == [False, False]
    kernel, replayed = run_all(1)
    assert replayed == [True, True]
    kernel.run(ask("c"), "vscode-notebook-cell:/sales.ipynb#W3sZmlsZQ%3D%3D")
    assert heard(model) == [*"abc"]

    kernel = start()  # The first cell is edited, and nothing says that it was the first.
    kernel.run(ask("x"), "vscode-notebook-cell:/sales.ipynb#W1sZmlsZQ%3D%3D")
    below = kernel.run(ask("b"), "vscode-notebook-cell:/sales.ipynb#W2sZmlsZQ%3D%3D")
    assert "The conversation above has changed" in below.text


def test_two_notebooks_share_a_named_thread(answered, model):
    first = answered(ask("a", "-t team"))
    answered(ask("b", "-t team"), path="second.ipynb")
    assert heard(model) == [*"ab"]
    first.add(ask("c", "-t team"))
    assert heard(model) == [*"abc"]


def test_a_chats_turn_that_ended_with_no_page_open_stays(answered, model):
    page = answered("Chat()")
    for name in "ab":
        page.say(1, f"say-{name}")
    page.cells[1].metadata["agentcell"]["turns"].pop()
    page.restart()
    page.run_all()
    page.add(ask("c"))
    assert heard(model) == [*"abc"]


def test_a_new_cell_knows_all_of_a_long_page_whose_third_cell_was_edited(answered, model):
    page = answered(*"abcdefghij")
    page.edit(3, ask("x"))
    page.run(3)
    page.add(ask("k"))
    assert heard(model) == [*"abxdefghijk"]


def test_numbered_cell_ids_mix_up_no_notebooks_and_no_chats(open_page, model):
    sales = open_page(SET_UP, ask("a"), "Chat()", "Chat()", path="sales.ipynb")
    staff = open_page(SET_UP, ask("a"), "Chat()", path="staff.ipynb")
    number_cells(sales)
    sales.run_all()
    sales.say(2, "say-b")
    sales.say(3, "say-c")
    number_cells(staff)
    assert not staff.run_all()[1].replayed
    staff.say(2, "say-x")
    assert heard(model) == [*"ax"]

    sales.insert(1, "x = 1")
    number_cells(sales)
    sales.add(ask("d"))
    assert heard(model) == [*"abcd"]
    sales.delete(3)
    number_cells(sales)
    sales.add(ask("e"))
    assert heard(model) == [*"acde"]


def test_a_copy_elsewhere_has_what_it_shows_when_its_original_has_moved(
    answered, open_page, model, workspace
):
    original = answered("a", "Chat()", ask("f", "--fork alt"), ask("g", "-t alt"))
    original.say(2, "say-b")
    (workspace / "copies").mkdir()
    copy = open_page(path=shutil.copy(original.save(), workspace / "copies"))
    original.say(2, "say-later")
    copy.run(0)
    copy.add(ask("x", "-t alt"))
    assert heard(model) == [*"abfgx"]
    original.rename("final.ipynb")
    copy.delete(4)
    copy.add(ask("y", "-t alt"))
    assert heard(model) == [*"abfxy"]
    original.add(ask("h", "-t alt"))
    assert heard(model) == ["a", "b", "later", *"fgh"]


def test_lines_of_one_cell_keep_their_recordings_wherever_they_move(answered, open_page, colleague, model):
    model.script(python("a = 1"), "A.", python("b = 2"), "B.")
    page = answered("%agent say-a\n%agent say-b", AGENTCELL_APPROVE="all")
    page.edit(1, "%agent say-x\n%agent say-a\n%agent say-b")
    assert requests_of_run_all(page, model) == [["x"]]
    page.edit(1, "%agent say-b\n%agent say-a")
    assert "not told of a turn of cell 2" in page.add(ask("c")).text
    assert heard(model) == [*"bac"]
    page.delete(2)
    page.run_all()
    page.add(ask("d"))
    assert heard(model) == [*"bad"]
    assert [turn["call"] for turn in page._view(page.cells[1])["shown"]] == [0, 1]

    page.edit(1, "%agent say-a\n%agent say-b")
    number_cells(page)
    page.close()
    theirs = open_page(**colleague(signed_in=False), AGENTCELL_APPROVE="all")
    theirs.run_all()
    turns = theirs.cells[1].metadata["agentcell"]["turns"]
    assert [turn["steps"][0]["code"] for turn in turns] == [["a = 1"], ["b = 2"]]


def test_of_a_stopped_prompt_that_was_overwritten_only_the_steps_are_told(answered, model):
    page = answered("a", AGENTCELL_APPROVE="all")
    page.insert(2, ask("secret"))
    stop(page, model, 2, python("made = 1"))
    page.edit(2, "x = 1")
    page.add(ask("b"))
    assert "made = 1" in model.requests[-1].text
    assert "say-secret" not in model.requests[-1].text

    page.insert(4, ask("secret"))
    stop(page, model, 4)
    page.add(ask("c"))
    assert "say-secret" in model.requests[-1].text
    page.edit(4, "x = 1")
    page.add(ask("d"))
    assert "say-secret" not in model.requests[-1].text
