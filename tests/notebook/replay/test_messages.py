"""A message to a running turn in the saved output, its recording, and the replay."""

from pathlib import Path

from agentcell.testing import Hold

SAMPLE = Path(__file__).with_name("recording-2.ipynb")
CELL = "%agent --background -o run Plot it"


def test_a_message_is_saved_and_replayed_and_only_its_recording_has_format_2(start, model):
    kernel = start()
    model.script("Hello.", ["Linear. ", hold := Hold()], "Logarithmic.")
    plain = kernel.run("%agent Hello", "a")
    cell = kernel.run(CELL, "b")
    hold.wait_until_reached()
    kernel.run("run.send('Use a <log> scale')")
    hold.release()
    assert "Use a &lt;log&gt; scale" in cell.finished().html
    assert [each.outputs[0]["metadata"]["agentcell"]["version"] for each in (plain, cell)] == [1, 2]

    kernel = start()
    kernel.run("%agent Hello", "a")
    cell = kernel.run(CELL, "b")
    assert cell.replayed
    assert "Linear.\n\n[User] Use a <log> scale\n\nLogarithmic." in cell.text
    assert "takes no messages" in kernel.start("run.send('More')").wait().error


def test_a_recording_of_format_2_replays_from_its_file_and_then_from_the_store(start):
    for settings in ({"AGENTCELL_RECORDINGS": str(SAMPLE)}, {}):
        cell = start(AGENTCELL_REPLAY="only", **settings).run(CELL, "b")
        assert (cell.replayed, "[User] Use a <log> scale" in cell.text) == (True, True)
