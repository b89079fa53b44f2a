"""The store's part of a claim, and the console's pages in Chromium, on sites with many people and a long log."""

import asyncio
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.async_api import Page, async_playwright

from benchmarks import rights
from benchmarks.speed.bench import Bench, wall_seconds
from benchmarks.speed.tables import Timing
from vfstream.demo.environment import temporary_environment
from vfstream.engine.engine import Engine
from vfstream.people.history import History
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE
from vfstream.store import Store
from vfstream.web.server import serve

CLAIMS = {"name": {"speaker": "p7"}, "card": {"card": "c7"}, "PIN": {"pin": "482913"}}
PAGES = {
    "doors": ("", "#decisions li"),
    "people": ("people", "tbody tr"),
    "one person": ("person?name=p7", "#doors li"),
    "groups": ("groups", "article"),
    "log": ("log", "tbody tr"),
    "filtered log": ("log?speaker=p7&door=d1&result=reject", "tbody tr"),
    "report": ("report", "tbody tr"),
    "door panel": ("panel", "#names button"),
}
"""The path of each, and what shows that it has its data."""


def claims(bench: Bench) -> Iterator[Timing]:
    times = defaultdict[str, dict[str, float]](dict)
    for (people, rows), path in bench.busy_stores.items():
        with Store(path) as store:
            store.rights.set_pin("p7", CLAIMS["PIN"]["pin"], actor=None)
            for kind, fields in CLAIMS.items():
                median = statistics.median(wall_seconds(partial(rights.visit, store, **fields)) for _ in range(20))
                times[f"A visit's queries, by {kind}"][f"{people:,} people"] = median
            times["The report of the whole log"][f"{rows:,} rows"] = wall_seconds(History(store).report)
    yield from (Timing(name, sizes) for name, sizes in times.items())


def pages(bench: Bench) -> Iterator[Timing]:
    times = defaultdict[str, dict[str, float]](dict)
    for (people, _), path in bench.busy_stores.items():
        for name, seconds in asyncio.run(_browse(bench.engine, path)).items():
            times[f"Console: {name}"][f"{people:,} people"] = seconds
    yield from (Timing(name, sizes) for name, sizes in times.items())


async def _browse(engine: Engine, store: Path) -> dict[str, float]:
    settings = {
        "store": str(store),
        "key_file": None,
        "audit": {"days": 1000, "rows": 10**9},
        "doors": {f"d{number}": {} for number in range(5)},
        "web": {"port": 0, "token_file": "console", "panels": {"d1": {"token_file": "panel"}}},
    }
    with temporary_environment(engine, DEFAULT_FALSE_ACCEPT_RATE) as environment:
        async with environment.running({}, **settings) as daemon, serve(daemon) as console, async_playwright() as tools:
            browser = await tools.chromium.launch(executable_path=shutil.which("chromium"))
            page, tokens, times = await browser.new_page(), environment.secrets, {}
            await _load(page, f"{console.url}#token={tokens['console']}&panel={tokens['panel']}", PAGES["doors"][1])
            for name, (path, selector) in PAGES.items():
                load = partial(_load, page, f"{console.url}{path}", selector)
                times[name] = statistics.median([await _seconds(load) for _ in range(3)])
                if name == "people":
                    times["finding a person"] = await _seconds(partial(_search, page))
                if name == "log":
                    times["the whole log as CSV"] = await _seconds(partial(_export, page))
    return times


async def _seconds(job: Callable[[], Awaitable[None]]) -> float:
    start = time.perf_counter()
    await job()
    return time.perf_counter() - start


async def _load(page: Page, url: str, selector: str) -> None:
    await page.goto(url)
    await page.wait_for_selector(selector)


async def _search(page: Page) -> None:
    await page.fill("#find", "p98")
    await page.wait_for_selector("bdi:text-is('p98')")


async def _export(page: Page) -> None:
    async with page.expect_download(timeout=0) as download:
        await page.click("#csv")
    await (await download.value).path()
