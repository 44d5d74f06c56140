"""The chat, and runs in the background."""

from playwright.sync_api import expect

from agentcell.testing import Call, Hold
from lab import say
from support import heard, python

CHAT = "from agentcell.notebook import Chat\n"


def test_the_chat_shares_the_notebooks_thread_and_leaves_the_kernel_free(lab, model):
    step = Call("run_python", {"code": "doubled = rate * 2"})
    model.script("From a cell.", ["Let me double it. ", step], "It is $2r$.", ["Slowly. ", Hold()])
    lab.write(
        "%load_ext agentcell\nrate = 21", "%%agent\nsay-cell", f"{CHAT}Chat()", "dir().count('doubled')"
    )
    lab.page.set_viewport_size({"width": 1100, "height": 1200})
    lab.open()
    lab.run_all()
    chat = lab.output(2)
    expect(chat).to_contain_text("From a cell.")
    say(chat, "Double @rate")
    expect(lab.button("Allow")).to_be_visible()
    expect(chat.get_by_label("Prompt")).to_be_empty()
    lab.edit(3, "'free', dir().count('doubled')")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("('free', 0)")
    lab.screenshots("chat")
    lab.button("Allow").click()
    expect(chat.locator("mjx-container")).to_have_count(1)
    assert "say-cell" in model.requests[-1].text
    lab.run(3)
    expect(lab.output(3)).to_contain_text("('free', 1)")

    say(chat, "Take your time")
    expect(chat).to_contain_text("Slowly.")
    lab.button("Stop").click()
    expect(chat).to_contain_text("The conversation is as it was")

    model.script("In the fork.", "Afresh.")
    lab.button("Fork").click()
    expect(chat.get_by_label("Thread")).to_have_value("analysis fork 1")
    say(chat, "say-fork")
    expect(chat).to_contain_text("In the fork.")
    assert "say-cell" in model.requests[-1].text
    lab.button("New").click()
    expect(chat).not_to_contain_text("From a cell.")
    chat.get_by_label("Provider").select_option("codex")
    say(chat, "say-new")
    expect(chat.get_by_role("alert")).to_contain_text("%agentcell login codex")
    expect(chat.get_by_label("Prompt")).to_have_value("say-new")
    lab.screenshots("chat-error")
    chat.get_by_label("Provider").select_option("claude")
    lab.button("Send").click()
    expect(chat).to_contain_text("Afresh.")
    assert "say-cell" not in model.requests[-1].text
    expect(chat.get_by_label("Thread")).to_be_enabled()
    chat.get_by_label("Thread").select_option(label="This notebook")
    expect(chat).to_contain_text("Double @rate")
    expect(chat).not_to_contain_text("In the fork.")


def test_widgets_compose_take_any_runner_and_need_no_magics(lab, model):
    setup = (
        f"{CHAT}from agentcell import Agent, Runner, SQLStore\nfrom ipywidgets import HBox\n"
        "agent = Agent('claude', store=SQLStore('threads.db'))\n"
        "trip = agent.thread('trip'); trip.run('Plan the day'); trip.fork('bike').run('By bike')\n"
        "class Shouting(Runner):\n"
        "    def stream(self, prompt, **options): return agent.stream(prompt.upper())"
    )
    model.script("Walk.", "Ride.", "Left.", "Right.", ["Behind. ", pause := Hold(), "Done behind."])
    background = "%%agent --background\nGo"
    lab.write(setup, "HBox([Chat(trip), Chat(Shouting())])", "trip", background, "print('in front')")
    lab.page.set_viewport_size({"width": 1300, "height": 1500})
    lab.open()
    for index in range(2):
        lab.run(index)
    left, right = (lab.output(1).locator(".agentcell-chat").nth(index) for index in (0, 1))
    expect(left).to_contain_text("Walk.")
    say(left, "and then?")
    expect(left).to_contain_text("Left.")
    say(right, "quietly")
    expect(right).to_contain_text("Right.")
    assert "QUIETLY" in model.requests[-1].text
    for index in range(2, 5):
        lab.run(index)
    expect(lab.output(2)).to_contain_text("Thread trip")
    expect(lab.output(3)).to_contain_text("Behind.")
    expect(lab.output(4)).to_contain_text("in front")
    lab.screenshots("widgets")
    pause.release()
    expect(lab.output(3).locator(".jp-RenderedHTML")).to_contain_text("Done behind.")
    expect(lab.output(4)).not_to_contain_text("behind")


def test_prompts_queue_in_sight_while_a_cell_runs(lab, model, workspace):
    wait = "import os, time\nprint('busy')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    model.script([pause := Hold(), Call("insert_cell", {"source": "added = 1"})], "One.", "Two.")
    lab.write(f"{CHAT}chat = Chat()", "chat", wait)
    lab.open()
    lab.run_all()
    chat = lab.output(1)
    expect(lab.output(2)).to_contain_text("busy")
    say(chat, "say-one")
    say(chat, "say-two")
    expect(chat.locator(".ac-outbox li")).to_have_text(["say-oneQueued", "say-twoQueued"])
    lab.screenshot("outbox")
    (workspace / "go").touch()
    expect(chat.get_by_role("status")).to_have_text(["● Working", "● Queued"])
    expect(chat.locator(".ac-outbox li")).to_have_count(0)
    pause.release()
    lab.button("Allow").click()
    expect(chat).to_contain_text("Two.")
    assert heard(model) == ["one", "two"]
    assert lab.sources()[1:3] == ["chat", "added = 1"]


def test_a_picked_provider_and_a_grant_stay_with_their_thread(lab, model):
    login = f"%env KEY=made-up-key\n%agentcell login codex --from-env KEY --base-url {model.url}"
    model.script(
        "From Claude.", python("a = 1"), python("b = 2"), [pause := Hold(), "From Codex."], python("c")
    )
    lab.write(f"%load_ext agentcell\n{login}", f"{CHAT}Chat()")
    lab.open()
    lab.run_all()
    chat = lab.output(1)
    say(chat, "say-private")
    expect(chat).to_contain_text("From Claude.")
    lab.button("New").click()
    expect(chat.get_by_label("Thread")).to_have_value("chat 1")
    chat.get_by_label("Provider").select_option("codex")
    say(chat, "say-other")
    lab.button("Always allow").click()
    expect(chat).to_contain_text("Not asked: always allowed in this thread")
    expect(lab.button("Withdraw")).to_have_count(2)
    lab.screenshots("grants")
    pause.release()
    chat.get_by_label("Thread").select_option(label="This notebook")
    say(chat, "say-back")
    expect(lab.button("Allow")).to_be_visible()
    expect(lab.button("Withdraw")).to_be_hidden()
    assert (heard(model), model.requests[-1].path.endswith("/messages")) == (["private", "back"], True)
