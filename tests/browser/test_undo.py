"""Exploring with no click, and the Undo button."""

from playwright.sync_api import expect

from support import python, tried

SET_UP = "%load_ext agentcell\nimport pandas as pd\ndf = pd.DataFrame({'age': [31, 73, 99]})"


def test_one_approval_and_undo_through_a_reload_and_a_restart(lab, model):
    lab.write(SET_UP, "%%agent\nCap the ages", "df.loc[0, 'age'] = 1", "print(df.age.tolist())")
    lab.open()
    model.script(
        tried("# Look at the ages\ndisplay(df.style.background_gradient())\ndf.plot.bar(figsize=(4, 1.5));"),
        python("# Cap them\ndf['age'] = df.age.clip(upper=60)"),
        "Two ages were over 60.",
    )
    lab.run(0)
    lab.run(1)
    lab.button("Allow").click()
    expect(lab.output(1)).to_contain_text("df: changed 2 values in age (such as 73 -> 60)")
    expect(lab.output(1).locator("img")).to_be_visible()
    expect(lab.button("Undo")).to_be_visible()
    lab.screenshots("try-python")

    lab.run(2)
    lab.button("Undo").click()
    expect(lab.page.get_by_role("dialog")).to_contain_text("df has changed since")
    lab.button("Cancel").click()
    lab.save()
    lab.open()
    lab.button("Undo").click()
    lab.button("Undo anyway").click()
    expect(lab.page.get_by_text("Undid “Cap the ages”. Restored: df.")).to_be_visible()
    expect(lab.button("Undo")).to_have_count(0)
    expect(lab.cell(1)).to_contain_text("This turn was undone.")
    lab.screenshot("undone")
    lab.run(3)
    expect(lab.output(3)).to_have_text("[31, 73, 99]")

    lab.restart()
    lab.run_all()
    expect(lab.output(3)).to_have_text("[1, 73, 99]")
    expect(lab.output(1)).to_contain_text("This turn was undone")
    assert len(model.requests) == 3
