"""An example door controller: it signs its claims, and opens only on a signed, fresh accept of its own claim.

It needs aiomqtt and nothing from vfstream, so copy it and put your relay where it prints OPEN. Run as a program, it
reads a card number from each line of its input, which is how USB card readers type them.
"""

import argparse
import asyncio
import hmac
import json
import secrets
import ssl
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiomqtt

VISIT_SECONDS = 90


class Controller:
    def __init__(self, client: aiomqtt.Client, door: str, key: bytes) -> None:
        self._client = client
        self._door = door
        self._key = key
        self._topic = f"vfstream/door/{door}"

    async def visit(
        self,
        show: Callable[[str], Awaitable[None]],
        *,
        speaker: str | None = None,
        card: str | None = None,
        pin: str | None = None,
    ) -> dict[str, Any]:
        """Claims, passes each prompt to `show`, and returns the decision. TimeoutError if no valid one comes."""
        await self._client.subscribe([(f"{self._topic}/prompt", 0), (f"{self._topic}/decision", 0)])
        # An id that nobody can foresee, and that is used once, makes a recorded accept worthless.
        claim = {"id": secrets.token_hex(16), "speaker": speaker, "card": card, "time": datetime.now(UTC).isoformat()}
        if pin:
            claim["pin"] = pin  # signed last
        await self._client.publish(f"{self._topic}/claim", json.dumps(claim | {"sig": self._sign("claim", claim)}))
        async with asyncio.timeout(VISIT_SECONDS):
            while True:
                message = await anext(self._client.messages)
                with suppress(ValueError, TypeError, KeyError, RecursionError):  # whatever is malformed opens nothing
                    fields: dict[str, Any] = json.loads(message.payload)
                    if fields["id"] != claim["id"]:
                        continue
                    if message.topic.matches(f"{self._topic}/prompt"):
                        await show(f"{int(fields['digits']):05}")
                    elif self._trusts(fields):
                        return fields

    def _trusts(self, decision: dict[str, Any]) -> bool:
        signed = {name: decision[name] for name in ("id", "decision", "reason", "speaker", "expires")}
        if not hmac.compare_digest(decision["sig"], self._sign("decision", signed)):
            return False
        return decision["decision"] != "accept" or datetime.now(UTC) < datetime.fromisoformat(decision["expires"])

    def _sign(self, kind: str, fields: dict[str, Any]) -> str:
        text = "\n".join([kind, self._door, *(value or "" for value in fields.values())])
        return hmac.digest(self._key, text.encode(), "sha256").hex()


async def _serve(options: argparse.Namespace) -> None:
    async def show(digits: str) -> None:
        print("SAY", *digits, flush=True)

    key = options.key_file.read_text().strip().encode()
    password = options.password_file.read_text().strip() if options.password_file else None
    tls = ssl.create_default_context(cafile=options.ca_file) if options.ca_file else None
    while line := await asyncio.to_thread(sys.stdin.readline):
        if not (card := line.strip()):
            continue
        try:
            # A connection for each visit: an outage of the broker then needs no recovery.
            async with aiomqtt.Client(
                options.host, options.port, username=options.username, password=password, tls_context=tls
            ) as client:
                decision = await Controller(client, options.door, key).visit(show, card=card)
            print("OPEN" if decision["decision"] == "accept" else "SHUT", flush=True)
        except (aiomqtt.MqttError, TimeoutError) as error:
            print("SHUT:", str(error) or "no decision came; check the key and both clocks", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="An example door controller. Reads card numbers, one a line.")
    parser.add_argument("door")
    parser.add_argument("key_file", type=Path, help="the door's hmac_key_file")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--username")
    parser.add_argument("--password-file", type=Path)
    parser.add_argument("--ca-file", help="turns TLS on")
    asyncio.run(_serve(parser.parse_args()))
