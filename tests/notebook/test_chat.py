"""What a chat holds in the kernel. Its looks and its buttons are tested in the browser."""

from agentcell.testing import Hold
from support import heard, supervisors

OPEN_COMMS = "len(get_ipython().kernel.comm_manager.comms)"


def test_a_chat_leaves_no_widget_behind(kernel, model):
    def ask(*reply):
        model.script(list(reply))
        content = {"type": "send", "text": "Go", "provider": ""}
        kernel.send("comm_msg", {"comm_id": composer, "data": {"method": "custom", "content": content}})
        kernel.wait_for(lambda: model.requests)
        model.requests.clear()

    kernel.run("import ipywidgets\nfrom agentcell.notebook import Chat\nlayout = ipywidgets.Layout()")
    before = kernel.value(OPEN_COMMS)
    composer = kernel.run("chat = Chat(layout=layout)\nprint(chat.children[-1].model_id)").stdout.strip()
    ask("Done.")
    kernel.wait_for(lambda: kernel.value("chat.children[-1].busy") == "False")
    ask("Half ", Hold())
    kernel.run("chat.close()")
    kernel.wait_for(lambda: not supervisors(kernel.pid))
    assert kernel.value(OPEN_COMMS) == before


def test_one_that_another_cell_shows_keeps_its_first_turn(open_page, model):
    model.script("A.", "B.")
    page = open_page("from agentcell.notebook import Chat\npanel = Chat()", "panel")
    page.run_all()
    page.say(1, "say-a")
    page.say(1, "say-b")
    assert heard(model) == ["a", "b"]
