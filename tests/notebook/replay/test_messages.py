"""A message to a running turn in the saved output, its recording, and the replay."""

from pathlib import Path

from agentcell.testing import Hold
from support import python

SAMPLE = Path(__file__).with_name("recording-2.ipynb")
CELL = "%agent --background -o run Plot it"


def test_a_message_is_saved_and_replayed(start, model):
    kernel = start()
    model.script("Hello.", ["Linear. ", hold := Hold()], "Logarithmic.")
    kernel.run("%agent Hello", "a")
    cell = kernel.run(CELL, "b")
    hold.wait_until_reached()
    kernel.run("run.send('Use a <log> scale')")
    hold.release()
    assert "Use a &lt;log&gt; scale" in cell.finished().html

    kernel = start()
    kernel.run("%agent Hello", "a")
    cell = kernel.run(CELL, "b")
    assert cell.replayed
    assert "Linear.\n\n[User] Use a <log> scale\n\nLogarithmic." in cell.text
    assert not any(batch["takesMessages"] for batch in cell.batches)
    assert "takes no messages" in kernel.start("run.send('More')").wait().error


def test_a_recording_of_format_2_replays_from_its_file_and_then_from_the_store(start):
    for settings in ({"AGENTCELL_RECORDINGS": str(SAMPLE)}, {}):
        cell = start(AGENTCELL_REPLAY="only", **settings).run(CELL, "b")
        assert (cell.replayed, "[User] Use a <log> scale" in cell.text) == (True, True)


def test_the_message_box_gets_a_receipt_for_each_message(start, model):
    kernel = start()
    model.script(["Linear. ", hold := Hold()], python("x = 1"), "Logarithmic.")
    cell = kernel.start("%agent Plot it", "a")
    cell.see("Linear.")
    assert cell.batches[-1]["takesMessages"]
    cell.send(type="message", id="first", text="Use a log scale")
    cell.send(type="message", id="empty", text=" ")
    kernel.wait_for(lambda: cell.batches[-1]["receipts"] == {"first": True, "empty": False})
    hold.release()
    cell.click("allow")
    assert "[User] Use a log scale" in cell.wait().text
    cell.send(type="message", id="late", text="And in red")
    kernel.wait_for(lambda: cell.batches[-1]["receipts"].get("late") is False)
