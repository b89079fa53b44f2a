"""The manual's links lead somewhere, and its example configs load."""

import re
from pathlib import Path

import pytest
import yaml

from vfstream.config.load import parse_config
from vfstream.config.web import PanelWords

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("vfstream/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def example_configs():
    """Those that are a whole file, which always has `doors`."""
    for page in PAGES:
        for language, text in FENCE.findall(page.read_text(encoding="utf-8")):
            if language == "yaml" and re.search(r"^doors:", text, re.MULTILINE):
                yield pytest.param(text, id=page.name)


def test_relative_links_and_their_anchors_resolve():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    assert links
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in links if not resolves(page, link)] == []


@pytest.mark.parametrize("text", list(example_configs()))
def test_an_example_config_loads_and_unlocks_only_with_a_card_or_a_pin(text, tmp_path):
    doors = parse_config(text.encode(), tmp_path / "config.yaml").doors
    assert [name for name, door in doors.items() if door.unlock and not door.claim_kinds <= {"card", "pin"}] == []


def test_the_panels_words_are_listed_with_their_defaults():
    blocks = FENCE.findall((ROOT / "docs/console.md").read_text(encoding="utf-8"))
    [words] = [yaml.safe_load(text)["words"] for _, text in blocks if text.startswith("words:")]
    assert words == PanelWords().model_dump(exclude_none=True)
