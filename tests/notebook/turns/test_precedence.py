"""The one order in which options rank: the cell, the thread, the Agent, `%config`, the environment."""

from agentcell.testing import Call
from support import python

AGENT = "from agentcell import Agent, SQLStore\n"


def test_what_an_agent_was_given_beats_a_setting_even_if_it_is_the_default(start, model):
    kernel = start(AGENTCELL_APPROVE="all", AGENTCELL_TIMEOUT="0.001", AGENTCELL_INSTRUCTIONS="SET-RULE")
    kernel.run(f"{AGENT}a = Agent('claude', approve='ask', timeout=None, instructions='', boundary='auto')")
    kernel.run("%config AgentMagics.boundary = 'host'")
    for line in ("-a a", "", "--new"):  # The thread keeps the Agent.
        model.script(python("ran = True"), "Fine.")
        cell = kernel.start(f"%agent {line} go")
        cell.click("deny")
        assert "bubblewrap" in cell.wait().text
        assert "SET-RULE" not in model.requests[-1].text

    model.script(python("ran = True"), "Fine.")
    kernel.run("b = Agent('claude', approve='ask', timeout=None, model=None)")
    kernel.run("%config AgentMagics.model = 'set-model'")
    chat = kernel.chat("Chat(b)")
    chat.say("go").click("deny")
    chat.wait()
    model.script(python("ran = True"), "Fine.")
    kernel.start("%agent a cell goes on with the chat's Agent").click("deny")
    assert model.requests[-1].body["model"] != "set-model"
    kernel.run("def mark() -> None:\n    'Mark it.'\n    global ran; ran = True")
    model.script(Call("mark"), "Fine.")
    cell = kernel.start("%agent -a a --each [1] --tools mark go")
    cell.click("deny")
    assert (cell.wait().status, kernel.value("'ran' in dir()")) == ("ok", "False")

    model.script(python("ran = True"), "Fine.")
    kernel.run("%agent --approve all the cell's own option beats the Agent's")
    assert kernel.value("ran") == "True"


def test_a_setting_fills_what_an_agent_was_not_given(kernel, model, workspace):
    for name in ("first", "set", "own"):
        (workspace / name).mkdir()
        (workspace / name / "AGENTS.md").write_text(f"RULE-OF-{name}")
    kernel.run(f"%cd first\n{AGENT}plain, own = Agent('claude'), Agent('claude', workspace='../own')\n%cd ..")
    assert "bubblewrap" in kernel.run("%agent -a plain --aside go").text
    assert "RULE-OF-first" in model.requests[-1].text

    for setting in ("workspace = 'set'", "boundary = 'host'", "model = 'set-model'"):
        kernel.run(f"%config AgentMagics.{setting}")
    for name, rule in (("plain", "RULE-OF-set"), ("own", "RULE-OF-own")):
        assert "no isolation" in kernel.run(f"%agent -a {name} --aside go on").text
        assert (rule in model.requests[-1].text, model.requests[-1].body["model"]) == (True, "set-model")

    chat = kernel.chat("Chat(plain)")
    chat.say("go")
    chat.wait()
    assert "no isolation" in chat.history
    assert ("RULE-OF-set" in model.requests[-1].text, model.requests[-1].body["model"]) == (True, "set-model")


def test_a_replay_has_the_policy_of_the_threads_agent_and_not_of_the_configured_one(start, model):
    setup = f"{AGENT}careful, trusting = Agent('claude', approve='deny'), Agent('claude', approve='all')"
    kernel = start()
    kernel.run(setup)
    model.script("Hello.", python("ran = True"), "Done.")
    kernel.run("%agent -a careful hello", "a")
    kernel.run("%agent --approve all go", "b")

    kernel = start(AGENTCELL_AGENT="trusting")
    kernel.run(setup)
    assert kernel.run("%agent -a careful hello", "a").replayed
    assert "was denied" in kernel.fail("%agent go", "b").error
    assert kernel.value("'ran' in dir()") == "False"


def test_the_effort_ranks_like_the_others_and_a_recording_holds_only_at_its_own(start, model):
    kernel = start(AGENTCELL_EFFORT="medium")
    kernel.run(f"{AGENT}a = Agent('claude', effort='high')")
    for id, line in {"a": "", "b": "-a a --effort LOW", "c": ""}.items():
        kernel.run(f"%agent {line} go {id}", id)
    assert [each.body["output_config"]["effort"] for each in model.requests] == ["medium", "low", "high"]

    kernel = start()
    kernel.run(f"{AGENT}a = Agent('claude', effort='high')")
    assert kernel.run("%agent --effort medium go a", "a").replayed
    assert not kernel.run("%agent -a a go b", "b").replayed
