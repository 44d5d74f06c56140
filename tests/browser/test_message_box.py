"""The message box of a running turn, and its header during a long answer."""

from playwright.sync_api import expect

from agentcell.testing import Hold
from support import python


def test_a_message_is_typed_across_a_step_and_sent_and_a_late_one_comes_back(lab, model):
    long = "".join(f"Paragraph {number}.\n\n" for number in range(60))
    model.script(
        [before_step := Hold(), python("print('STEP-OUTPUT')")],
        [long, before_message := Hold()],
        ["Now on a log scale. ", before_end := Hold()],
    )
    lab.write("%load_ext agentcell", "%%agent --approve all\nPlot it")
    lab.open()
    lab.run_all()
    output, keys = lab.output(1), lab.page.keyboard
    box = output.get_by_label("Message to the agent")
    box.click()
    keys.type("Use a scale")
    for _ in " scale":
        keys.press("ArrowLeft")
    before_step.release()
    expect(output).to_contain_text("Paragraph 59.")  # The view is a new one, under the step's output.
    expect(box).to_be_focused()
    keys.type(" <log>")
    keys.press("Enter")
    expect(output).to_contain_text("The agent gets this at its next step.")
    expect(box).to_be_empty()
    box.scroll_into_view_if_needed()
    expect(output.get_by_text("Paragraph 0.")).not_to_be_in_viewport()
    lab.screenshot("message-box")
    expect(lab.button("Stop")).to_be_in_viewport(ratio=1, timeout=5000)

    before_message.release()
    expect(output).to_contain_text("Now on a log scale.")
    expect(output).not_to_contain_text("at its next step")
    assert "Use a <log> scale" in model.requests[-1].text
    keys.type("And in")
    before_end.release()
    expect(box).to_have_count(0)
    unsent = lab.page.get_by_label("Unsent message")
    expect(lab.page.get_by_text("The turn ended before this was sent.")).to_be_visible()
    keys.type(" red")
    expect(unsent).to_have_value("And in red")
    expect(output).to_contain_text("Use a <log> scale")
    lab.screenshot("message-unsent")
    lab.button("Close").click()
    expect(unsent).to_have_count(0)
