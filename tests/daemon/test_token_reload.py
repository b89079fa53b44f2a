"""Tokens in a real daemon, which is told to reload."""

import http.client

from servers import free_port


def test_a_refused_reload_still_ends_a_token(site, cli):
    tokens, port = {"console": "c" * 32, "panel": "p" * 32}, free_port()
    for name, token in tokens.items():
        (site.folder / name).write_text(token)
    web = {"port": port, "token_file": "console"}
    site.write(web=web | {"panels": {"front": {"token_file": "panel"}}})
    node = site.spawn()
    node.logged("the console is at")

    def status(name, path):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", path, headers={"Authorization": f"Bearer {tokens[name]}"})
        with connection.getresponse() as response:
            connection.close()
            return response.status

    def reload():
        return cli("reload", node.process.pid).returncode, status("console", "/api/site"), status("panel", "/api/panel")

    (site.folder / "panel").write_text("")
    assert reload() == (2, 200, 401)
    (site.folder / "panel").write_text(tokens["panel"])
    assert reload() == (0, 200, 200)
    site.write({"alow": "all"}, web=web)
    assert reload() == (2, 200, 401)
    site.write({"hmac_key_file": "a\0b"}, web=web)
    assert reload() == (2, 200, 401)
    site.write()
    assert reload() == (0, 401, 401)
