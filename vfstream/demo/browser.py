"""A door whose panel and microphone are the user's browser."""

import asyncio
import logging
from contextlib import suppress

from vfstream.access.events import Decided
from vfstream.demo.environment import DOOR, DemoEnvironment
from vfstream.demo.visits import Echo
from vfstream.demo.voices import NEIGHBOUR
from vfstream.people.admin import Admin
from vfstream.web.server import serve

MINUTES = 60
"""A demo that is forgotten must not keep someone's voice for ever."""

_NEIGHBOUR = "synthetic neighbour"


async def serve_console(environment: DemoEnvironment, echo: Echo, port: int) -> None:
    tokens = environment.secrets
    web = {"port": port, "token_file": "console", "panels": {DOOR: {"token_file": "panel"}}}
    doors = {DOOR: {"audio": {"source": "panel"}}}
    logging.getLogger("vfstream.door").setLevel(logging.ERROR)  # until its panel is opened, the door reports a fault
    async with environment.running({}, doors=doors, web=web) as daemon, serve(daemon) as console:
        await asyncio.to_thread(daemon.people.enrol, _NEIGHBOUR, NEIGHBOUR.enrolment())
        await asyncio.to_thread(Admin(daemon.people.store, daemon.config, "demo").grant, _NEIGHBOUR, DOOR)
        with daemon.events() as events, suppress(TimeoutError):
            echo("Open this link, enrol, choose the door, and then try it under your own name and the neighbour's:\n")
            echo(f"  {console.url}enrol#token={tokens['console']}&panel={tokens['panel']}\n")
            echo(f"Your voice is erased when the demo ends: at Ctrl-C, or in {MINUTES} minutes.")
            async with asyncio.timeout(60 * MINUTES):
                while True:
                    if isinstance(event := await events.get(), Decided):
                        lock = "OPENS" if event.accepted else "stays SHUT"
                        echo(f"The door {lock} for {event.speaker or 'an unknown claim'} ({event.reason}).")
