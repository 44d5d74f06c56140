"""The note with which a turn begins, and a notebook that lies below the root of its repository."""

import json
import re

import pytest

from agentcell.agents.inputs.instructions import workspace_instructions
from agentcell.testing import Call
from agentcell.workcell.repository import repository_above, save_answer, saved_answer
from support import last_result, python, tried


def note(model):
    """That of the latest prompt."""
    prompts = [str(each) for each in model.requests[-1].body["messages"] if "say-" in str(each)]
    return "".join(re.findall(r"<notebook_context>.*</notebook_context>", prompts[-1])).replace("\\n", "\n")


@pytest.fixture
def repository(workspace):
    for folder in (".git", "data", "notebooks"):
        (workspace / folder).mkdir()
    (workspace / "data/sales.csv").write_text("file-content")
    (workspace / "AGENTS.md").write_text("ROOT-RULE")
    (workspace / "notebooks/AGENTS.md").write_text("OWN-RULE")
    return workspace


def test_a_turn_is_told_what_has_changed_and_no_value(start, model):
    kernel = start(sales=True)
    kernel.run("password = 'made' + '-up'")
    model.script(python("own = 1"), *["Done."] * 5)
    kernel.run("%agent --approve all say-a")
    assert all(each in note(model) for each in ("pandas 3.", "- sales: pandas DataFrame, 3 rows x 2 columns"))
    kernel.run("%agent say-b")
    assert note(model) == ""

    kernel.run(
        "sales['profit'] = sales.profit.clip(upper=77123)  # hunter2\ntoken = f'hunter2{own}'\ndel password"
    )
    kernel.start("!echo hunter2\nsales['hunter2']").wait()
    kernel.run("%%time\nlen('hunter2')")
    kernel.run("%agent say-c")
    assert "- %%time ..." in note(model)
    assert "changed: sales; new: token; deleted: password" in note(model)
    assert "- sales[...] = sales.profit.clip(upper=...); token = ...; del password" in note(model)
    assert "(raised KeyError)" in note(model)
    assert not re.search("hunter2|77123|made-up'", model.requests[-1].text)

    kernel.shares_context = False
    kernel.run("globals().update({f'売上の表{n}' * 9: sales for n in range(500)})")
    cell = kernel.start("%agent --new --share review say-d")
    cell.see("context with the model")
    assert "list_variables has" in cell.live
    cell.click("allow")
    cell.wait()
    assert 1000 < len(note(model).encode()) <= 2000
    cell = kernel.start("%agent --new --share review say-e")
    cell.click("deny")
    cell.wait()
    assert "sales" not in str(model.requests[-1].body["messages"])


@pytest.mark.sandbox
def test_both_learn_what_is_hidden_and_the_card_shows_it_once(start, model, repository):
    kernel, look = (
        start(repository / "notebooks", sales=True),
        Call("Bash", {"command": "cd .. && cat data/*.csv"}),
    )
    model.script(look, "It is missing.", "I see.")
    cell = kernel.start("%agent --approve sandboxed say-a")
    cell.see("Show the repository")
    cell.click("deny")
    assert "../data exists, but the boundary hides it" in cell.wait().text
    assert "Hidden in the repository: ../data, ../AGENTS.md." in note(model)
    assert re.search("(?s)ROOT-RULE.*OWN-RULE", model.requests[-1].text)
    kernel.run("%agent say-b")
    assert re.search("the boundary hid them from you: .*../data", note(model))

    assert "Forgotten" in kernel.run("%agentcell revoke").stdout
    write = Call("Bash", {"command": "touch ../made own"})
    model.script(look, tried("print(open('../data/sales.csv').read())"), write, "There.")
    cell = kernel.start("%agent --approve sandboxed say-c")
    cell.click("allow")
    assert "hides it" not in cell.wait().text
    assert "Hidden in" not in note(model)
    assert all("file-content" in last_result(each) for each in model.requests[-3:-1])
    assert [(repository / name).exists() for name in ("made", "notebooks/own")] == [False, True]

    model.script(look, "Still there.")
    start(repository / "notebooks", notebook="other.ipynb").run("%agent --approve sandboxed say-d")
    assert "file-content" in last_result(model.requests[-1])


def test_instruction_files_are_read_from_the_root_down_and_no_secret_with_them(repository, home):
    notebooks, names = repository / "notebooks", ("AGENTS.md", "CLAUDE.md")
    (repository / ".env").write_text("SECRET")
    (repository / "private.md").write_text("SECRET")
    (repository.parent / "AGENTS.md").write_text("ABOVE")
    (repository / "CLAUDE.md").symlink_to(".env")
    (notebooks / "CLAUDE.md").symlink_to("../private.md")
    assert workspace_instructions(notebooks, names, pytest.fail) == [
        "# Instructions from ../AGENTS.md\n\nROOT-RULE",
        "# Instructions from AGENTS.md\n\nOWN-RULE",
    ]
    (notebooks / ".git").write_text("gitdir: elsewhere")
    assert len(workspace_instructions(notebooks, names, pytest.fail)) == 1
    for folder in (".git", "project"):
        (home / folder).mkdir()
    assert repository_above(home / "project") is None


def test_a_saved_answer_of_version_1_opens(repository, home):
    save_answer(repository, is_shown=False)
    (file,) = home.rglob("repositories/*.json")
    assert json.loads(file.read_text()) == {"version": 1, "root": str(repository), "is_shown": False}
    for text, answer in [
        ('{"version": 1, "root": "/r", "is_shown": true}', True),
        ('{"version": 2}', None),
        ("{", None),
    ]:
        file.write_text(text)
        assert saved_answer(repository) is answer
