"""What grows with a site's people: importing them, inviting them, and the fallback's second credential."""

import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.corpus import vfstream
from benchmarks.speed.bench import DIGITS, Bench, Installation, add_duplicates, wall_seconds
from benchmarks.speed.commands import seconds
from benchmarks.speed.rig import open_rig
from benchmarks.speed.tables import Timing
from tests.servers import Mosquitto
from vfstream.access.rules import Claim
from vfstream.config.load import parse_config
from vfstream.door import fallback
from vfstream.people.invitations import invite
from vfstream.store import Store

_NEAR_MISS = 0.01
"""A false accept rate at which a rejected voice would have passed."""


def table(bench: Bench) -> Iterator[Timing]:
    """Each row is a new person with a card, a group and a door."""
    times = defaultdict[str, dict[str, float]](dict)
    for count in bench.sizes(1000, 100):
        rows = (f"p{n},{n + 1},g{n % 50},front,mon-fri 8-18\n" for n in range(count))
        (file := bench.scratch / "people.csv").write_text("name,card,group,door,hours\n" + "".join(rows))
        store, size = bench.scratch / f"imported-{count}.db", f"{count:,} people"
        times["`import`"][size] = seconds("import", file, "--yes", "--store", store)
        times["`invite`"][size] = seconds("invite", "p7", "--store", store)
        with Store(store) as opened:
            names = [f"p{n}" for n in range(count // 10)]
            times["Inviting a list"][f"{len(names):,} people"] = wall_seconds(invite, opened, None, names, "7d", None)
    yield from (Timing(name, sizes) for name, sizes in times.items())


def second_credential(bench: Bench) -> Iterator[Timing]:
    source, sizes = bench.site(DIGITS), {}
    for count in bench.sizes(1000, 10):
        site = bench.open(f"fallback-{count}")
        add_duplicates(site, source, np.resize(source.names, count).tolist())
        sizes[f"{count:,} people"] = statistics.median(_unlock_waits(bench, site))
    yield Timing("The fallback, from the card to the unlock", sizes)


def _unlock_waits(bench: Bench, site: Installation) -> Iterator[float]:
    """Each near miss is put into the store as another node would put it. Another person's card follows each time."""
    store = site.people.store
    door = {"allow": "all", "claims": ["name", "card"], "fallback": True}
    door |= {"unlock": {"topic": "locks/front", "payload": "open"}}
    with open_rig(bench.scratch) as (rig, port, start):
        config = {"mqtt": {"host": Mosquitto.host, "port": port}, "doors": {"front": door}}
        config |= {"store": str(site.store), "model": str(bench.corpus.model), "insecure_unlock_without_login": True}
        (path := bench.scratch / "daemon.yaml").write_text(json.dumps(config))
        rules = parse_config(path.read_bytes(), path).rules("front")
        start(vfstream("run", "--config", path))
        for number, name in enumerate(site.names[: bench.size(20, 3)], 1):
            store.rights.add_card(name, str(number), actor=None)
            fallback.offer(
                store, rules, Claim(f"first-{number}", name), store.roster.require(name), _NEAR_MISS, math.inf
            )
            rig.run([iter([time.perf_counter() + 0.2])])
            sent = time.perf_counter()
            rig.publish(
                "vfstream/door/front/claim", json.dumps({"id": f"second-{number}", "card": str(number)}).encode()
            )
            rig.run([rig.until_reply("front")])
            if (decision := rig.replies["front"].popleft()[1]).get("reason") != "fallback":
                raise RuntimeError(f"the card was answered with {decision}")
            yield rig.unlocked.pop("front") - sent
