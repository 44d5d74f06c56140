"""`%%agent --each` in a browser."""

from playwright.sync_api import expect

from agentcell.testing import Call, Hold, HTTPError
from fake_rows import row_of

SETUP = """\
%load_ext agentcell
import pandas as pd
from pydantic import BaseModel
class Label(BaseModel):
    topic: str
    urgent: bool
tickets = pd.DataFrame({"subject": ["Charged twice!", "Too long", "Export fails", "Dark theme"]})"""
EACH = "%%agent --each tickets --type Label -o labels --concurrency 1\nLabel this ticket."


def test_watch_a_batch_stop_it_and_let_it_finish(lab, model):
    held = {"Export fails": Hold()}

    def reply(request):
        subject = row_of(request.text)["subject"]
        label = Call("StructuredOutput", {"topic": "billing", "urgent": "!" in subject})
        return HTTPError(400) if subject == "Too long" else held.pop(subject, label)

    hold = held["Export fails"]
    model.script(*[reply] * 20)
    lab.write(SETUP, EACH)
    lab.open()
    lab.run_all()
    expect(lab.output(1).get_by_role("progressbar")).to_have_attribute("value", "2")
    expect(lab.output(1)).to_contain_text("1 failed")
    hold.wait_until_reached()
    lab.screenshot("each-running")
    lab.button("Stop").click()
    expect(lab.output(1)).to_contain_text("Run it again to send only the others.")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("3 of 4 rows have an answer, 1 of them reused, 1 failed.")
    expect(lab.output(1).get_by_role("cell", name="Dark theme")).to_be_visible()
    lab.screenshot("each-finished")
