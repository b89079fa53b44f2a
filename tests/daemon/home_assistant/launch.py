"""Home Assistant, in its own Python, without its frontend and discovery, and unable to leave loopback."""

import sys

from homeassistant import __main__, bootstrap
from homeassistant.components.network import util


def stay_on_loopback(event, args):
    if event == "socket.bind" and args[1] == ("", 0):  # paho does so before it connects
        return
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host not in ("127.0.0.1", "127.0.0.2", "::1", "localhost"):
        raise OSError(f"the tests keep Home Assistant from {host}")


sys.addaudithook(stay_on_loopback)
util.async_get_source_ip = lambda target: "127.0.0.1"
bootstrap.DEFAULT_INTEGRATIONS.clear()
bootstrap.CRITICAL_INTEGRATIONS.clear()
sys.exit(__main__.main())
