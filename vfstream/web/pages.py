"""The HTML of the pages. None of it comes from users: the scripts fetch their data, and add it as text."""

from functools import cache
from pathlib import Path
from string import Template

from aiohttp import web

PATHS = {"/": "live"} | {
    f"/{page}": page for page in ("people", "person", "groups", "log", "report", "enrol", "invite", "panel")
}

_TEMPLATES = Path(__file__).with_name("templates")
_NAVIGATION = {"live": "./", "people": "people", "groups": "groups", "log": "log", "report": "report", "enrol": "enrol"}


async def handle(request: web.Request) -> web.Response:
    return web.Response(text=_html(PATHS[request.path]), content_type="text/html")


@cache
def _html(page: str) -> str:
    """The console's pages share a frame, and the panel stands alone."""
    content = _read(page)
    if page == "panel":
        return content
    current = "people" if page in ("person", "invite") else page
    links = "".join(
        f'<a href="{href}" aria-current="{"page" if name == current else "false"}">{name.title()}</a>'
        for name, href in _NAVIGATION.items()
    )
    return Template(_read("frame")).substitute(title=page.title(), page=page, links=links, content=content)


def _read(name: str) -> str:
    return (_TEMPLATES / f"{name}.html").read_text(encoding="utf-8")
