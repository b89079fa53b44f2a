"""Times the console's pages and the panel in Chromium, with 10,000 people and a million entries in the log."""

import argparse
import asyncio
import shutil
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial

from playwright.async_api import Page, async_playwright

from benchmarks.rights import YEAR, add_entries, add_people
from vfstream.demo.environment import DemoEnvironment, temporary_environment
from vfstream.engine.outcome import DEFAULT_FALSE_ACCEPT_RATE
from vfstream.models.loading import load_engine
from vfstream.web.server import serve

PAGES = {
    "": "#decisions li",
    "people": "tbody tr",
    "person?name=p7": "#doors li",
    "groups": "article",
    "log": "tbody tr",
    "log?speaker=p7&door=d1&result=reject": "tbody tr",
    "report": "tbody tr",
    "panel": "#names button",
}
"""With what shows that each has its data."""


async def report(label: str, job: Callable[[], Awaitable[object]], rounds: int = 3) -> None:
    times = []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        await job()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"{label}: {wall:.2f} s, {cpu:.2f} s of the daemon's CPU", flush=True)


async def load(page: Page, url: str, selector: str) -> None:
    await page.goto(url)
    await page.wait_for_selector(selector)


async def search(page: Page) -> None:
    for name in ("p9876", "p5432"):
        await page.fill("#find", name)
        await page.wait_for_selector(f"bdi:text-is('{name}')")


async def export(page: Page) -> None:
    async with page.expect_download(timeout=0) as download:
        await page.click("#csv")
    await (await download.value).path()


async def measure(environment: DemoEnvironment, people: int, rows: int) -> None:
    doors: dict[str, object] = {f"d{number}": {} for number in range(5)}
    web = {"port": 0, "token_file": "console", "panels": {"d1": {"token_file": "panel"}}}
    async with (
        environment.running({}, doors=doors, web=web) as daemon,
        serve(daemon) as console,
        async_playwright() as playwright,
    ):
        await asyncio.to_thread(add_people, daemon.people.store, range(people))
        await asyncio.to_thread(add_entries, daemon.people.store, rows, time.time() - YEAR)
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, tokens = await browser.new_page(), environment.secrets
        await load(page, f"{console.url}#token={tokens['console']}&panel={tokens['panel']}", PAGES[""])
        for path, selector in PAGES.items():
            await report(f"/{path}", partial(load, page, f"{console.url}{path}", selector))
            if path in ("people", "panel"):
                await report("  two searches", partial(search, page))
            if path == "log":
                await report("  the whole log as CSV", partial(export, page), rounds=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with temporary_environment(load_engine("none"), DEFAULT_FALSE_ACCEPT_RATE) as environment:
        asyncio.run(measure(environment, 10_000, parser.parse_args().rows))


if __name__ == "__main__":
    main()
