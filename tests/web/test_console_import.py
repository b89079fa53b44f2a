"""A table of people, through the console in Chromium."""

from browser_rig import press
from console_rig import HOSTILE, store_door
from playwright.sync_api import expect


def test_a_table_is_shown_imported_and_exported(page, console):
    def choose(text):
        page.get_by_label("File").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()})
        press(page, "Show what would change")

    console.reload(front=store_door())
    page.goto(f"{console.url}people#token={console.tokens['console']}")
    press(page, "Import")
    choose("name,door\nann,frnt")
    expect(page.get_by_role("dialog")).to_contain_text("row 2: the config has no door 'frnt'")
    quoted = HOSTILE.replace('"', '""')
    choose(f'name,door,notes\nann,front,{"x" * 50_000}\n"{quoted}"')
    expect(page.get_by_role("region", name="Changes")).to_contain_text(f"{HOSTILE}: new, waiting to enrol")
    assert console.get("names") == []
    press(page.get_by_role("dialog"), "Import")
    expect(page.get_by_role("row").filter(has_text="Waiting to enrol")).to_have_count(2)
    with page.expect_download() as download:
        press(page, "Export")
    assert "ann,,,front,,," in download.value.path().read_text("utf-8-sig").splitlines()
    press(page, "Add a person")
    page.get_by_role("dialog").get_by_label("Name").fill("ben")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Enrol now").press("Enter")
    expect(page.get_by_label("Name", exact=True)).to_have_value("ben")
