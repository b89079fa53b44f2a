import json
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, suppress

import pytest
from console_rig import Console
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from servers import require_program
from websockets.exceptions import ConnectionClosed, InvalidStatus

from vfstream.config import Config
from vfstream.config.web import WebConfig
from vfstream.errors import VfstreamError
from vfstream.text import clean_name
from vfstream.web import messages, pages, server, sockets
from vfstream.web.auth import TokenAuth
from vfstream.web.tokens import read_tokens

SOCKETS = {"/api/live": "console", "/api/enrol": "console", "/api/panel/socket": "panel"}


ADMIN, VIEWER = "a" * 32, "v" * 32
NAMED = {"Åsa": {"token_file": "admin"}, "desk": {"token_file": "viewer", "role": "viewer"}}


@pytest.fixture(scope="module")
def shared_console(console_engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "admin").write_text(ADMIN)
    (folder / "viewer").write_text(VIEWER)
    with Console(console_engine, folder, origins=["https://Door.example.org/"], administrators=NAMED) as console:
        yield console


def protected_routes(console):
    app = server._application(console.daemon, TokenAuth(console.daemon, console.daemon.config.web), framed=False)
    routes = {(route.method, route.resource.canonical) for route in app.router.routes()}
    return {(method, path) for method, path in routes if path not in (*pages.PATHS, "/static")}


def refusal(console, path, token, **options):
    with pytest.raises(InvalidStatus) as refused, console.socket(path, token, **options):
        pass
    return refused.value.response.status_code


def test_it_is_off_unless_configured_and_then_on_loopback():
    assert Config.model_validate({"doors": {"front": {"allow": "all"}}}).web is None
    assert WebConfig(token_file="token").host == "127.0.0.1"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "door.example.org"])
def test_any_other_address_needs_tls(host):
    with pytest.raises(ValidationError, match="needs `tls`"):
        WebConfig(token_file="token", host=host)
    assert WebConfig(token_file="token", host=host, tls={"cert_file": "c", "key_file": "k"}).tls


def test_every_route_but_the_pages_needs_the_right_kind_of_token(shared_console):
    protected = protected_routes(shared_console)
    assert {path for _, path in protected} > SOCKETS.keys()
    for method, path in protected:
        right, wrong = ("panel", "console") if path in ("/api/panel", "/api/panel/socket") else ("console", "panel")
        for token in (None, wrong, "x" * 32, shared_console.tokens[right][:-1]):
            assert shared_console.request(path, token=token, method=method)[0] == 401, (method, path, token)
        assert shared_console.request(path, token=right, method=method)[0] in (200, 400)


def test_a_viewer_can_use_no_route_that_changes_anything_or_gives_out_a_voice(shared_console):
    console = shared_console
    console.enrol("bob")
    before, open_to_viewer = console.audit(), set()
    for method, path in protected_routes(console):
        body = None if method != "POST" else {"names": ["bob"]} if path == "/api/rights" else {"name": "bob"}
        status, _ = console.request(f"{path}?name=bob", body, token=VIEWER, method=method)
        if status not in (401, 403):
            assert status == (400 if path in SOCKETS else 200), path
            open_to_viewer.add(path.removeprefix("/api/"))
    lists = {"site", "live", "overview", "cards/unknown", "names", "rights", "person", "groups"}
    assert open_to_viewer == lists | {"log", "log/export", "report"}
    assert console.audit() == before
    assert [refusal(console, path, VIEWER) for path in SOCKETS if path != "/api/live"] == [403, 401]
    with console.socket("/api/live", VIEWER) as page:
        assert page.next("names")["names"] == ["front", "back"]


def test_the_log_names_the_administrator(shared_console):
    for token in (ADMIN, "console"):
        grant = {"name": "staff", "group": True, "door": "front"}
        assert shared_console.request("/api/rights/grant", grant, token=token)[0] == 200
    assert [entry.actor for entry in shared_console.audit(event="grant")] == [
        "Åsa at 127.0.0.1",
        "console at 127.0.0.1",
    ]


def test_an_admin_who_becomes_a_viewer_loses_their_open_enrolment(shared_console):
    with shared_console.socket("/api/enrol", ADMIN) as page:
        shared_console.reload({"administrators": NAMED | {"Åsa": {"token_file": "admin", "role": "viewer"}}})
        with pytest.raises(ConnectionClosed) as closed:
            page.next("take")
    shared_console.reload({"administrators": NAMED})
    assert closed.value.rcvd.code == 1008


@pytest.mark.parametrize(
    ("rest", "status"),
    [("", 200), ("role: admin", 200), ("role: viewer", 401), ("role: veiwer", 401), ("rol: viewer", 401)],
)
def test_a_refused_config_leaves_no_admin_whom_it_may_demote(shared_console, rest, status):
    path = shared_console.environment.folder / "refused.yaml"
    path.write_text(f"doors: 5\nweb:\n  administrators:\n    Åsa: {{token_file: admin, {rest}}}", encoding="utf-8")
    shared_console.server.reload(path, None)
    after = shared_console.request("/api/site", token=ADMIN)[0]
    shared_console.reload()
    assert after == status


def test_named_administrators_need_no_shared_token_and_cannot_share_one(tmp_path):
    (file := tmp_path / "token").write_text(ADMIN)
    assert list(read_tokens(WebConfig(administrators={"ann": {"token_file": file}})).values()) == [("admin", "ann")]
    with pytest.raises(VfstreamError, match=r"web\.administrators\.ann needs a token of its own"):
        read_tokens(WebConfig(token_file=file, administrators={"ann": {"token_file": file, "role": "viewer"}}))
    with pytest.raises(ValidationError, match="unless there are `administrators`"):
        WebConfig()


@pytest.mark.parametrize(("path", "right"), SOCKETS.items())
def test_sockets_need_their_token_and_our_origin(shared_console, path, right):
    assert refusal(shared_console, path, "x" * 32) == 401
    assert refusal(shared_console, path, "panel" if right == "console" else "console") == 401
    assert refusal(shared_console, path, right, origin="https://example.org") == 403
    with shared_console.socket(path, right, origin=str(shared_console.url.origin())) as page:
        assert page.socket.subprotocol == "vfstream"


@pytest.mark.parametrize(
    ("origin", "status"), [("https://door.example.org", 200), ("null", 403), ("http://127.0.0.1:1", 403)]
)
def test_only_our_origin_and_the_listed_ones_may_ask(shared_console, origin, status):
    assert shared_console.request("/api/site", Origin=origin)[0] == status


def test_a_token_in_the_url_counts_for_nothing(shared_console):
    assert shared_console.request(f"/api/site?token={shared_console.tokens['console']}", token=None)[0] == 401


def test_pages_load_nothing_from_elsewhere_and_cannot_be_framed(shared_console):
    for path in pages.PATHS:
        assert shared_console.request(path, token=None)[0] == 200
        policy = shared_console.headers["Content-Security-Policy"]
        assert "default-src 'self'" in policy
        assert "frame-ancestors 'none'" in policy
    assert shared_console.request("/static/../auth.py", token=None)[0] == 404


def test_uploads_and_open_pages_are_limited(shared_console):
    assert shared_console.request("/api/people/delete", {"name": "x" * server.MAX_BODY_BYTES})[0] == 413
    with shared_console.socket("/api/panel/socket", "panel") as page:
        page.next("door")
        with pytest.raises(ConnectionClosed):  # noqa: PT012 - either call may be the one that notices
            page.socket.send(bytes(sockets.MAX_PAGE_MESSAGE_BYTES + 1))
            page.next("result")
    with ExitStack() as stack:
        for _ in range(server.MAX_ENROLMENTS):
            stack.enter_context(shared_console.socket("/api/enrol"))
        assert (
            "8 enrolments are open" in stack.enter_context(shared_console.socket("/api/enrol")).next("error")["message"]
        )


@pytest.mark.parametrize("body", ["", "[", "[]", "{}", '{"name": 1}', '{"name": "a\\u0000"}', "[" * 4000, b"\xff"])
def test_a_bad_request_is_explained(shared_console, body):
    status, text = shared_console.request("/api/people/delete", body)
    assert status == 400
    assert "name" in text or "message" in text


@given(name=st.text() | st.integers(), consent=st.booleans() | st.sampled_from(["false", "true", 1, None]))
def test_a_message_is_read_strictly_or_refused_in_words(name, consent):
    with suppress(VfstreamError):
        begin = messages.read(messages.Begin, json.dumps({"type": "begin", "name": name, "consent": consent}))
        assert begin.consent is consent
        assert begin.name == clean_name(name)


@pytest.mark.parametrize(
    ("console_token", "panel_token", "words"),
    [("short", "p" * 32, "openssl rand"), ("c " * 32, "p" * 32, "without spaces"), ("c" * 32, "c" * 32, "of its own")],
)
def test_weak_and_shared_tokens_are_refused(tmp_path, console_token, panel_token, words):
    (tmp_path / "c").write_text(console_token)
    (tmp_path / "p").write_text(panel_token)
    with pytest.raises(VfstreamError, match=words):
        read_tokens(WebConfig(token_file=tmp_path / "c", panels={"front": {"token_file": tmp_path / "p"}}))


def test_a_reload_revokes_a_token_and_ends_its_sockets(console):
    with console.socket("/api/panel/socket", "panel") as page:
        page.next("door")
        (console.environment.folder / "panel").write_text("\ufeff" + "n" * 32 + "\r\n")
        console.reload()
        with pytest.raises(ConnectionClosed) as closed:
            page.next("result")
    assert closed.value.rcvd.code == 1008
    assert console.request("/api/panel", token="panel")[0] == 401
    assert console.request("/api/panel", token="n" * 32)[0] == 200


BOTH = "web:\n  token_file: console\n\n# a remark\n  panels:\n    front: {token_file: panel}\n"


@pytest.mark.parametrize(
    ("config", "panel_file", "good"),
    [
        (BOTH + "doors: 5", "kept", ["console", "panel"]),
        ("doors: [\n" + BOTH + "adapt: true", "kept", []),
        ("\ufeff" + BOTH.replace("\n", "\r\n") + "doors: 5", "kept", ["console", "panel"]),
        ("{web: {token_file: ./console, port: x}}", "kept", ["console"]),
        (BOTH, "emptied", ["console"]),
        (BOTH, "deleted", ["console"]),
        (BOTH, "the console's", []),
        (BOTH.replace("    front", "#   front") + "doors: 5", "kept", ["console"]),
        (BOTH.replace("front", "back"), "kept", ["console"]),
        (BOTH.replace("panel}", "other}"), "kept", ["console"]),
        (BOTH.replace("}", ""), "kept", []),
        ("doors: 5", "kept", []),
        ("[" * 5000, "kept", []),
        (None, "kept", []),
    ],
)
def test_a_refused_config_still_ends_the_tokens_that_it_drops(shared_console, config, panel_file, good):
    console, path = shared_console, shared_console.environment.folder / "refused.yaml"
    file = path.with_name("panel")

    def working():
        routes = {"console": "/api/site", "panel": "/api/panel"}
        return [token for token, route in routes.items() if console.request(route, token=token)[0] == 200]

    path.unlink(missing_ok=True)
    if config is not None:
        path.write_bytes(config.encode())
    file.unlink()
    if panel_file != "deleted":
        file.write_text({"kept": console.tokens["panel"], "emptied": ""}.get(panel_file, console.tokens["console"]))
    console.server.reload(path, None)
    after = working()
    file.write_text(console.tokens["panel"])
    console.reload()
    assert (after, working()) == (good, ["console", "panel"])


def test_removing_the_section_ends_every_token(console):
    config = console.daemon.config.model_copy(update={"web": None})
    console.server.reload(console.environment.folder / "config.yaml", config)
    assert console.request("/api/site")[0] == 401


def test_it_serves_tls(console_engine, tmp_path):
    files = {"cert_file": tmp_path / "cert", "key_file": tmp_path / "key"}
    with pytest.raises(VfstreamError, match=r"web\.tls: cannot load"), Console(console_engine, tmp_path, tls=files):
        pass
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=door -out cert -keyout key"
    command = [require_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=files["cert_file"]))
    with Console(console_engine, tmp_path, tls=files) as console:
        headers = {"Authorization": f"Bearer {console.tokens['console']}", "Origin": str(console.url.origin())}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        with opener.open(urllib.request.Request(f"{console.url}api/site", headers=headers)) as response:
            assert response.url.startswith("https://")
            assert [door["name"] for door in json.load(response)["doors"]] == ["front", "back"]


def test_a_port_in_use_is_explained(shared_console, console_engine, tmp_path):
    with (
        pytest.raises(VfstreamError, match=r"web\.port"),
        Console(console_engine, tmp_path, port=shared_console.url.port),
    ):
        pass
