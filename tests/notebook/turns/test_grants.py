"""Standing grants: what Always allow covers, how it shows, and how it is withdrawn."""

import html
import re

from agentcell.agents.providers import default_store
from agentcell.testing import Call, Hold
from support import python

TOUCH = Call("Bash", {"command": "touch made"})
BADGE = "always allows run_python until restart"


def grant(kernel, model, step, line=""):
    model.script(step, "Done.")
    cell = kernel.start(f"%agent {line} grant it")
    cell.click("always", "kernel")
    return cell.wait()


def is_asked(kernel, model, step, code):
    model.script(step, "Done.")
    cell = kernel.start(code)
    asked = kernel.wait_for(lambda: cell.card or cell.html) == cell.card
    if asked:
        cell.click("deny")
    assert "Done." in cell.wait().finished().text
    return asked


def test_a_grant_holds_for_one_provider_in_one_boundary(kernel, model, workspace):
    kernel.run(
        "from agentcell import Agent\nfrom agentcell_codex import Codex\n"
        f"codex = Codex(base_url={model.url!r}, credentials={{'OPENAI_API_KEY': 'made-up'}})\n"
        "host, spelt, glass = (Agent('claude', boundary=b) for b in ('host', 'bubblewrap', 'breakglass'))\n"
        "wider = Agent('claude', boundary='allow=localhost:8099')\n"
        "!mkdir other\nelsewhere = Agent('claude', workspace='other')"
    )
    grant(kernel, model, TOUCH)
    grant(kernel, model, python("1"))
    for name in ("claude", "spelt", "host", "glass", "wider", "elsewhere"):
        asks = name not in ("claude", "spelt")
        assert is_asked(kernel, model, TOUCH, f"%agent -a {name} --aside go") == asks, name
    assert not is_asked(kernel, model, python("1"), "%agent -a elsewhere --aside the kernel is the same")
    assert is_asked(kernel, model, python("1"), "%agent -a codex --aside go")
    assert is_asked(kernel, model, TOUCH, "host.stream('go')")
    assert not is_asked(kernel, model, TOUCH, "spelt.stream('go')")
    model.script(python("ran = True"), "Done.")
    kernel.run("%agent --approve deny --aside a grant does not undo a mode")
    assert kernel.value("'ran' in dir()") == "False"


def test_a_grant_to_a_provider_does_not_cover_a_files_recording(start, model, workspace):
    sample = __file__.replace("turns/test_grants.py", "replay/recording-1.ipynb")
    kernel = start(AGENTCELL_RECORDINGS=sample)
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'x': range(200_000)})")
    grant(kernel, model, python("1"), "-t other")
    cell = kernel.start("%%agent -o answer\nSum @df", "sum")
    cell.request()
    assert "replayed" in cell.live


def test_a_grant_shows_in_the_header_on_each_step_and_in_the_record(kernel, model):
    first = grant(kernel, model, python("a = 1"))
    assert "Always allowed until restart" in first.html
    model.script(python("b = 2"), "Done.", "No step.")
    second, third = kernel.run("%agent again"), kernel.run("%agent only talk")
    assert "Not asked: always allowed until restart" in second.html
    assert all(BADGE in cell.html and BADGE in cell.text for cell in (first, second, third))
    assert "%agentcell revoke" in third.html
    assert "Not asked: always allowed until restart" in kernel.run("%agentcell show").stdout
    (thread,) = default_store().threads()
    turns = default_store().lineage(thread.head)
    assert [e.by for turn in turns for e in turn.events if e.kind == "approval_resolved"] == [
        "user",
        "policy",
    ]


def test_a_grant_is_withdrawn_in_mid_run_or_by_a_command(kernel, model):
    grant(kernel, model, python("a = 1"))
    model.script([pause := Hold(), python("b = 2")], python("c = 3"), "Done.")
    cell = kernel.start("%agent again")
    cell.see(BADGE)
    cell.send(type="withdraw", grant=html.unescape(re.search(r'name="withdraw" value="(.*?)"', cell.live)[1]))
    kernel.wait_for(lambda: BADGE not in cell.live)
    pause.release()
    cell.click("always", "kernel")
    assert "Not asked" in cell.wait().html

    assert kernel.run("%agentcell revoke").stdout == (
        "Withdrawn: run_python for claude on bubblewrap, until restart\n"
    )
    assert is_asked(kernel, model, python("d = 4"), "%agent once more")
    assert kernel.run("%agentcell revoke").stdout == "Nothing is always allowed.\n"


def test_each_thread_of_a_chat_has_its_own_grants(kernel, model):
    def is_asked(click=("deny",)):
        model.script(python("1"), "Done.")
        turn = chat.say("go")
        if asked := kernel.wait_for(lambda: turn.card or turn.closed) == turn.card:
            turn.click(*click)
        chat.wait()
        return asked

    chat = kernel.chat()
    assert (is_asked(("always", "cell")), is_asked()) == (True, False)
    assert chat.state["grants"] == ["run_python for claude on bubblewrap, in this thread"]
    chat.open(type="fork")
    assert (is_asked(), chat.state["grants"]) == (True, [])
    chat.open(type="open", thread="")
    assert not is_asked()
    chat.send(type="withdraw", grant=chat.state["grants"][0])
    assert is_asked()
