"""People made of noise: the store neither knows nor cares what a voice is."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vfstream.engine.outcome import Take
from vfstream.store.vault import StoredVoiceprint


def noise(seed, digits="0123456789"):
    return Take(np.random.default_rng(seed).integers(-9000, 9000, 16000).astype(np.float32) / 32768, digits)


def add(store, name, seed=0, *, replace=False, consent="yes"):
    built = StoredVoiceprint("engine", f"voiceprint {seed};".encode() * 1000)
    store.roster.add(name, [noise(seed), noise(seed + 1)], built, replace=replace, consent=consent, actor="keeper")
    return store.roster.stamp(name)


def adapt(store, name, seed, *, drop=None, confirmed=False):
    take, built = replace(noise(seed, "52860"), confirmed=confirmed), StoredVoiceprint("engine", b"adapted")
    return store.roster.adapt(store.roster.stamp(name), take, built, drop=drop, actor="node")


def contents(store):
    """All that is stored of each person, in a form that compares."""
    found = {}
    for person in store.roster.all():
        stamp = store.roster.stamp(person.name)
        takes = [[(t.digits, t.samples.tobytes(), t.confirmed) for t in kind] for kind in store.vault.takes(stamp)]
        found[person.name] = person, takes, store.vault.voiceprint(stamp, "engine")
    return found


def on_disk(store, request):
    if isinstance(location := request.getfixturevalue("location"), Path):
        return b"".join(path.read_bytes() for path in location.parent.glob("store.db*"))
    with store.database.read() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        number = connection.exec_driver_sql("SELECT oid FROM pg_database WHERE datname = current_database()").scalar()
    folder = request.getfixturevalue("postgresql").folder / "data" / "base" / str(number)
    return b"".join(path.read_bytes() for path in folder.glob("[0-9]*"))
