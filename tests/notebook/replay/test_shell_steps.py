"""The replay of a provider's own steps: the files that they named count, and those that they made return."""

import json
import shutil
import subprocess
import sys

import pytest

from agentcell import cli
from agentcell.testing import Call
from support import python

CELLS = ("%load_ext agentcell", "%%agent\nAdd up the northern sales.")
READ = python("total = sum(int(line.split(',')[1]) for line in open('made/north.csv'))\ntotal")
FILTER = (
    "with open('made/north.csv', 'w') as f:\n    f.writelines(x for x in open('sales.csv') if 'north' in x)\n"
)


def bash(command):
    return Call("Bash", {"command": command})


WAYS = {
    "a command": lambda at: [
        bash("wc -l sales.csv"),
        bash(f"mkdir made && grep north {at}/sales.csv > made/north.csv"),
    ],
    "a pipeline": lambda at: [
        bash("mkdir made; head -1 sales.csv > made/north.csv"),
        bash("tail -n +2 sales.csv > rest.txt"),
        bash("grep north rest.txt >> made/north.csv"),
    ],
    "a script": lambda at: [
        Call("Write", {"file_path": f"{at}/filter.py", "content": FILTER}),
        bash("mkdir made && python filter.py"),
    ],
    "a name that no step spells": lambda at: [
        bash("mkdir made; x=nor; grep north sales.csv > made/${x}th.csv")
    ],
}


@pytest.fixture
def record(open_page, model, workspace):
    def record(*steps):
        (workspace / "sales.csv").write_text("north,10\nsouth,4\nnorth,7\n")
        model.script(*steps, "It is 17.")
        (page := open_page(*CELLS, AGENTCELL_APPROVE="all")).run_all()
        assert page.kernel.value("total") == "17"
        return page

    return record


@pytest.fixture
def hand_over(open_page, colleague, tmp_path, workspace):
    """Opens a copy of a page beside its input, for somebody with no login."""

    def hand_over(page, **variables):
        (folder := tmp_path / "theirs").mkdir()
        shutil.copy(workspace / "sales.csv", folder)
        return open_page(path=shutil.copy(page.save(), folder), **colleague(signed_in=False), **variables)

    return hand_over


@pytest.mark.parametrize("way", WAYS)
def test_a_file_that_the_shell_made_is_made_again(record, hand_over, model, workspace, way):
    page = record(*WAYS[way](workspace), READ)
    asked = len(model.requests)
    assert str(workspace) not in json.dumps(page.cells[1].metadata)
    page.restart()
    assert "Not run again: " in page.run_all()[1].text

    theirs = hand_over(page, AGENTCELL_APPROVE="all")
    assert theirs.run_all()[1].replayed
    assert theirs.kernel.value("total") == "17"

    shutil.rmtree(theirs.path.with_name("made"))
    theirs.path.with_name("sales.csv").write_text("north,1\nnorth,2\n")
    theirs.clear_outputs()
    theirs.restart(AGENTCELL_REPLAY="code")
    theirs.run_all()
    assert theirs.kernel.value("total") == "3"

    shutil.rmtree(workspace / "made")
    cli.execute(["export", str(page.path), "--to", "script", "-o", str(workspace / "plain.py")])
    check = "from plain import total; assert total == 17"
    subprocess.run([sys.executable, "-c", check], cwd=workspace, check=True)
    assert len(model.requests) == asked


@pytest.mark.parametrize("step", [bash("wc -l sales.csv"), Call("Read", {"file_path": "sales.csv"})])
def test_a_file_that_a_step_of_the_provider_named_is_an_input(record, workspace, step):
    page = record(step, python("total = 17"))
    (workspace / "sales.csv").write_text("north,1\n")
    page.restart()
    assert "Not replayed: sales.csv changed" in page.run_all()[1].text


def test_new_data_goes_through_the_command_though_its_file_is_there(record, workspace):
    page = record(bash("mkdir -p made; grep north sales.csv > made/north.csv"), READ)
    (workspace / "sales.csv").write_text("north,1\n")
    page.restart(AGENTCELL_REPLAY="code")
    assert "The answer is stale: sales.csv changed" in page.run_all()[1].text
    assert page.kernel.value("total") == "1"


def test_a_module_that_the_agent_wrote_is_written_again(record, hand_over, workspace):
    write = Call("Write", {"file_path": f"{workspace}/sums.py", "content": "TOTAL = int('17')\n"})
    theirs = hand_over(record(write, python("from sums import TOTAL as total")), AGENTCELL_APPROVE="all")
    assert theirs.run_all()[1].replayed


def test_a_recorded_command_is_asked_about_and_confined(record, hand_over, tmp_path):
    (secret := tmp_path / "secret").write_text("a decoy")
    page = record(bash(f"mkdir made; cat {secret} > seen; grep north sales.csv > made/north.csv"), READ)
    theirs = hand_over(page, AGENTCELL_APPROVE="sandboxed")
    theirs.run(0)
    for answers in (["deny"], ["allow", "allow"]):
        assert not theirs.path.with_name("made").exists()
        (cell,) = theirs.start(1)
        cell.request()
        assert "grep north" in cell.live
        for answer in answers:
            cell.click(answer)
        theirs.finish([cell])
    assert cell.replayed
    assert theirs.path.with_name("seen").read_text() == ""


def test_the_text_of_a_users_file_stays_out_of_the_metadata(record, workspace):
    edit = {"file_path": f"{workspace}/sales.csv", "old_string": "south", "new_string": "east"}
    read = Call("Read", {"file_path": f"{workspace}/sales.csv"})
    page = record(read, Call("Edit", edit), python("total = len(open('sales.csv').read()) - 7"))
    assert "north" not in json.dumps(page.cells[1].metadata)
