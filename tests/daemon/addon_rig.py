"""A stand-in for Home Assistant's Supervisor, and an administrator's browser."""

import asyncio
import queue
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np
import yaml
from aiohttp import web
from playwright.sync_api import expect, sync_playwright
from rig import PATIENCE, VOICES
from servers import require_program, wait_until

from vfstream.demo.voices import hiss

ROOT = Path(__file__).parents[2]
MANIFEST = yaml.safe_load((ROOT / "config.yml").read_text())
ADDRESS = "127.0.0.2"
TOKEN = "the add-on's token"

_NOT_PASSED_ON = ("content-length", "transfer-encoding", "content-encoding", "sec-websocket-", "x-remote-user-")


def user(name, group="system-admin", **fields):
    """As Home Assistant lists one."""
    known = {"id": f"id-{name}", "username": name, "name": name.title(), "group_ids": [group]}
    return known | {"is_owner": False, "is_active": True} | fields


@contextmanager
def in_thread(context):
    """Enters an asynchronous context manager on a loop of its own."""
    entered, stop = queue.Queue(), threading.Event()

    async def hold():
        try:
            async with context as value:
                entered.put(value)
                await asyncio.to_thread(stop.wait)
        except Exception as error:
            entered.put(error)

    (thread := threading.Thread(target=asyncio.run, args=[hold()])).start()
    try:
        if isinstance(value := entered.get(timeout=PATIENCE), Exception):
            raise value
        yield value
    finally:
        stop.set()
        thread.join()


class StandInSupervisor:
    """It grants what the manifest asks for. An ingress session is named after its user's id."""

    def __init__(self, ingress_port, home=None):
        """With `home`, a real Home Assistant lists the users. Otherwise `users` does, or fails to if it is None."""
        self.mqtt, self.users, self.posted, self.refusals = None, [user("ann")], [], 0
        self._ingress_port, self._home = ingress_port, home

    @asynccontextmanager
    async def running(self, port=0):
        app = web.Application()
        app.router.add_get("/core/websocket", self._core)
        app.router.add_route("*", "/ingress/{token}/{path:.*}", self._ingress)
        app.router.add_route("*", "/{path:services/mqtt|discovery|addons/self/options}", self._api)
        await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
        connector = aiohttp.TCPConnector(local_addr=(ADDRESS, 0))
        async with aiohttp.ClientSession(connector=connector) as self._session:
            await web.TCPSite(runner, ADDRESS, port).start()
            self.url = f"http://{ADDRESS}:{runner.addresses[0][1]}"
            yield self
            await runner.cleanup()

    async def _api(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPForbidden
        if request.method == "POST":
            body = await request.json()
            assert request.path != "/discovery" or body["service"] in MANIFEST["discovery"]
            self.posted.append((request.path, body))
            return web.json_response({"result": "ok", "data": {}})
        assert "mqtt:need" in MANIFEST["services"]
        if not self.mqtt:
            self.refusals += 1
            return web.json_response({"result": "error", "message": "Service not enabled"}, status=400)
        return web.json_response({"result": "ok", "data": self.mqtt | {"ssl": False, "protocol": "3.1.1"}})

    async def _core(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "auth_required"})
        allowed = (await socket.receive_json())["access_token"] == TOKEN and MANIFEST["homeassistant_api"]
        await socket.send_json({"type": "auth_ok" if allowed else "auth_invalid"})
        async for message in socket:
            command = message.json()
            result = await asyncio.to_thread(self._home.websocket, command["type"]) if self._home else self.users
            if result is None:
                break
            await socket.send_json({"id": command["id"], "type": "result", "success": True, "result": result})
        return socket

    async def _ingress(self, request):
        if not (session := request.cookies.get("ingress_session")):
            raise web.HTTPUnauthorized
        url = f"http://127.0.0.1:{self._ingress_port}/{request.match_info['path']}"
        options = {"headers": _passed_on(request.headers) | {"X-Remote-User-Id": session}, "params": request.query}
        if "Sec-WebSocket-Key" not in request.headers:
            async with self._session.request(request.method, url, data=await request.read(), **options) as reply:
                return web.Response(status=reply.status, headers=_passed_on(reply.headers), body=await reply.read())
        protocols = [name.strip() for name in request.headers["Sec-WebSocket-Protocol"].split(",")]
        await (outer := web.WebSocketResponse(protocols=protocols)).prepare(request)
        async with self._session.ws_connect(url, protocols=protocols, **options) as inner:
            await asyncio.gather(_forward(outer, inner), _forward(inner, outer))
        return outer


def _passed_on(headers):
    return {name: value for name, value in headers.items() if not name.lower().startswith(_NOT_PASSED_ON)}


async def _forward(source, target):
    with suppress(ConnectionError):
        async for message in source:
            await (target.send_str if isinstance(message.data, str) else target.send_bytes)(message.data)
    await target.close()


def enrol_in_frame(origin, prefix, session, speak):
    """Enrols alice in the console, in a frame, and returns the last title.

    `speak` talks to the satellite, and returns False if that came too early and was taken for a command.
    """
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=require_program("chromium")) as browser,
    ):
        page, strays = browser.new_page(), []
        page.set_default_timeout(1000 * PATIENCE)
        page.context.add_cookies([{"name": "ingress_session", "value": session, "url": origin}])
        page.goto(f"{origin}/no-such-page")
        page.on("request", lambda request: request.url.startswith(origin + prefix) or strays.append(request.url))
        page.on("pageerror", strays.append)
        page.set_content(f'<iframe src="{prefix}" width="1000" height="700"></iframe>')
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="Enrol", exact=True).click()
        frame.locator("#name").fill("alice")
        frame.locator("#consent").check()
        frame.locator("#start").click()
        for take, title in enumerate(["1 of 3", "2 of 3", "3 of 3", "trial"]):
            expect(frame.locator("#title")).to_contain_text(title, timeout=1000 * PATIENCE)
            expect(frame.locator("#hint")).to_contain_text("wake word")
            said = VOICES["alice"].say(frame.locator("#digits").text_content(), take).samples
            wait_until(partial(speak, np.concatenate([said, hiss(12000)])))
        expect(frame.locator("#title")).to_contain_text("ecognised", timeout=1000 * PATIENCE)
        assert [url for url in strays if not str(url).endswith("favicon.ico")] == []
        return frame.locator("#title").text_content()
