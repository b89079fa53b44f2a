"""A table of people, through the console in Chromium."""

from console_rig import HOSTILE, store_door
from playwright.sync_api import expect


def test_a_table_is_shown_imported_and_exported(page, console):
    def choose(text):
        page.get_by_label("File").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()})
        page.get_by_role("button", name="Show what would change").click()

    console.reload(front=store_door())
    page.goto(f"{console.url}people#token={console.tokens['console']}")
    page.get_by_role("button", name="Import").click()
    choose("name,door\nann,frnt")
    expect(page.get_by_role("dialog")).to_contain_text("row 2: the config has no door 'frnt'")
    quoted = HOSTILE.replace('"', '""')
    choose(f'name,door,notes\nann,front,{"x" * 50_000}\n"{quoted}"')
    expect(page.get_by_role("region", name="Changes")).to_contain_text(f"{HOSTILE}: new, waiting to enrol")
    assert console.get("names") == []
    page.get_by_role("dialog").get_by_role("button", name="Import").click()
    expect(page.get_by_role("row").filter(has_text="Waiting to enrol")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    assert "ann,,,front,,," in download.value.path().read_text("utf-8-sig").splitlines()
    page.get_by_role("link", name="ann", exact=True).click()
    page.get_by_role("link", name="Enrol now").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("ann")
