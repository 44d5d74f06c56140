"""Which conversation a cell continues, as people really run and edit cells."""

from agentcell.testing import Hold
from support import heard

FULL_DISK = """\
import agentcell
def full(store, thread): raise agentcell.StoreError('The disk is full.')
agentcell.SQLStore.acquire = full
"""


def test_running_a_cell_again_rewinds(kernel, model):
    for name in "abc":
        kernel.run(f"%agent say-{name}", name)
    cell = kernel.run("%agent say-edited", "b")
    assert heard(model) == ["a", "edited"]
    assert "the later turn is set aside" in cell.text
    assert "variables may still show" in model.requests[-1].text
    kernel.run("%agent say-c", "c")
    assert heard(model) == ["a", "edited", "c"]

    for name in "abc":  # Run All again, in the same kernel.
        assert not kernel.run(f"%agent say-{name}", name).replayed
    assert heard(model) == ["a", "b", "c"]
    assert "say-edited" in kernel.run("%agentcell show --all").stdout


def test_a_loop_appends_and_running_it_again_rewinds_all_of_it(start, model):
    loop = "for _ in range(3):\n    %agent say-more"
    kernel = start()
    for _ in range(2):
        kernel.run(loop, "loop")
        assert heard(model) == ["more"] * 3
    asked = len(model.requests)
    assert start().run(loop, "loop").text.count("· replayed ·") == 3
    assert len(model.requests) == asked


def test_a_client_without_cell_ids_never_rewinds(start, model):
    model.script("One.", "Two.")
    kernel = start()
    for _ in range(2):
        kernel.run("%agent say-same")
    assert heard(model) == ["same", "same"]
    kernel = start()
    assert [kernel.run("%agent -o answer say-same") and kernel.value("answer") for _ in range(2)] == [
        "'One.'",
        "'Two.'",
    ]
    assert len(model.requests) == 2


def test_after_a_restart_cells_may_be_new_edited_moved_or_gone(start, model):
    kernel = start()
    for name in "abc":
        kernel.run(f"%agent say-{name}", name)

    cell = start().run("%agent say-new", "d")
    assert heard(model) == ["a", "b", "c", "new"]
    assert "goes on from 3 earlier turns" in cell.text

    kernel = start()  # Cell b is deleted, and then comes back below c.
    assert [kernel.run(f"%agent say-{name}", name).replayed for name in "ac"] == [True, True]
    assert kernel.run("%agent say-b", "b").replayed

    start().run("%agent say-edited", "c")
    assert heard(model) == ["a", "b", "edited"]


def test_named_threads_forks_asides_and_fresh_starts(kernel, model):
    for line, expected in [
        ("say-a", "a"),
        ("--aside say-aside", "a aside"),
        ("--fork bike say-fork", "a fork"),
        ("say-b", "a b"),
        ("-t bike say-on", "a fork on"),
        ("-t other say-other", "other"),
        ("--new say-fresh", "fresh"),
        ("say-c", "fresh c"),
    ]:
        kernel.run(f"%agent {line}", line)
        assert heard(model) == expected.split()
    assert "Continue it with -t" in kernel.fail("%agent --fork other say-x", "x").error
    kernel.run("%agent --fork bike say-again", "--fork bike say-fork")
    assert heard(model) == ["a", "again"]

    listing = kernel.run("%agentcell threads").stdout
    assert all(name in listing for name in ("analysis.ipynb", "bike", "other"))
    assert "say-fresh" in kernel.run("%agentcell show").stdout
    kernel.run("%agentcell forget analysis.ipynb")
    kernel.run("%agent say-d", "d")
    assert heard(model) == ["d"]


def test_two_notebooks_in_one_folder_share_nothing(start, model):
    start(notebook="one.ipynb").run("%agent say-a", "a")
    other = start(notebook="two.ipynb")
    assert not other.run("%agent say-a", "a").replayed
    assert heard(model) == ["a"]


def test_of_two_kernels_on_one_notebook_the_later_gets_a_fork(start, model):
    first, second = start(), start()
    first.run("%agent say-a", "a")
    second.run("%agent say-b", "b")
    cell = first.run("%agent say-c", "c")
    assert "its fork" in cell.text
    assert heard(model) == ["a", "c"]
    first.run("%agent say-d", "d")
    assert heard(model) == ["a", "c", "d"]
    second.run("%agent say-e", "e")
    assert heard(model) == ["a", "b", "e"]

    model.script(["Busy. ", Hold()])
    first.start("%agent -t shared say-f").see("Busy.")
    assert "ThreadBusyError" in second.fail("%agent -t shared say-g").error


def test_nothing_is_sent_before_the_lease_is_held(kernel, model):
    kernel.run(FULL_DISK)
    assert "The disk is full." in kernel.fail("%agent say-a", "a").error
    assert not model.requests


def test_a_thread_changes_provider_between_cells(kernel, model):
    model.script("My name is Ada.")
    kernel.run("%agent say-a", "a")
    kernel.run(
        "from agentcell_codex import Codex\n"
        f"other = Codex(base_url={model.url!r}, credentials={{'OPENAI_API_KEY': 'made-up'}})"
    )
    cell = kernel.run("%%agent other\nsay-b", "b")
    assert "its last turn ran on claude" in cell.text
    assert "My name is Ada." in model.requests[-1].text
    assert kernel.run("%agent say-c", "c").text.startswith("codex")
