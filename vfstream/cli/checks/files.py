"""The config and the secrets that it names, the model, and the store."""

import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from vfstream.access.rules import Member
from vfstream.cli.checks import Finding
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.models import hub
from vfstream.models.loading import load_engine
from vfstream.mqtt.messages import read_key
from vfstream.people.admin import Admin
from vfstream.people.names import short_list
from vfstream.store import NoStoreError, Store
from vfstream.web.server import tls_context
from vfstream.web.tokens import read_tokens, token_files

MIN_FREE_BYTES = 100 << 20

_ENROL = "Run `vfstream enroll NAME --mic`."
_INVITE = "Run `vfstream invite NAME` for a code to type on a panel, or `vfstream enroll NAME --mic`."


def check_config(config: Config, path: Path) -> Iterator[Finding]:
    keys = [door.hmac_key_file for door in config.doors.values() if door.hmac_key_file]
    secrets = [config.mqtt.password_file, config.mqtt.tls.key_file if config.mqtt.tls else None, *keys]
    secrets += [door.audio.password_file for door in config.doors.values()]
    try:
        for key in keys:
            read_key(key)
        if web := config.web:
            secrets += token_files(web).values()
            read_tokens(web)
            if web.tls:
                tls_context(web.tls)
                secrets.append(web.tls.key_file)
    except VfstreamError as error:
        yield Finding("config", "fault", str(error), "Make that file, and let the daemon's user read it.")
    else:
        yield Finding("config", "ok", f"{path}, with the doors {short_list(config.doors)}")
    yield from _private("config", filter(None, secrets))
    for name, door in config.doors.items():
        if door.say and door.say.command and not shutil.which(program := door.say.command[0]):
            fix = "Install it, or give its whole path in `say.command`."
            yield Finding("config", "fault", f"{name} speaks with {program}, and there is no such program", fix)


def check_model(config: Config) -> Finding:
    try:
        path = hub.locate(config.model, download=False) if config.system == "fused" else None
        load_engine(str(path or hub.NO_MODEL), system=config.system, calibration=config.calibration)
    except VfstreamError as error:
        return Finding("model", "fault", str(error), "Each user has their own download: fetch it as the daemon's user.")
    if config.system != "fused":
        problem = f"{config.system} turns far more owners away than the default system"
        return Finding("model", "warning", problem, "For fewer, remove `system`.")
    if path is None:
        fix = "For fewer owners turned away, run `vfstream model fetch` and remove `model: none`."
        return Finding("model", "warning", "the built-in experts alone", fix)
    return Finding("model", "ok", str(path))


def check_store(config: Config) -> Iterator[Finding]:
    try:
        with Store(config.store, key_file=config.key_file, create=False) as store:
            people, without_claims = store.rights.members(), list(_check_claims(Admin(store, config)))
            with store.transaction():
                store.leases.release("doctor", "doctor")  # a write that changes nothing
    except NoStoreError as error:
        yield Finding("store", "warning", str(error), "The daemon makes it when it first starts.")
        return
    except VfstreamError as error:
        yield Finding("store", "fault", str(error), "Check `store` and `key_file`, and run this as the daemon's user.")
        return
    if enrolled := sum(person.has_voice for person in people):
        yield Finding("store", "ok", f"{store.name} opens with its key; {enrolled} enrolled")
    else:
        yield Finding("store", "warning", f"nobody is enrolled in {store.name}", _INVITE if people else _ENROL)
    file = Path(store.name)
    yield from _private("store", [file, store.key_file])
    if file.exists() and (free := shutil.disk_usage(file).free) < MIN_FREE_BYTES:
        fix = "Make room: a door that cannot write its log lets nobody in."
        yield Finding("store", "warning", f"its disk has {free >> 20} MB free", fix)
    yield from _check_people(config, people)
    yield from without_claims


def _check_claims(admin: Admin) -> Iterator[Finding]:
    """Those who wait are left out, since an invitation gives them a PIN."""
    names: dict[tuple[str, str], set[str]] = {}
    for person in admin.people():
        for right in person.doors:
            if person.has_voice and not right.ended and (lacking := admin.lacking(person, right.door)):
                names.setdefault((right.door, lacking), set()).add(person.name)
    for (door, lacking), found in names.items():
        fix = "Run `vfstream pin set NAME` or `vfstream card add NAME NUMBER`."
        yield Finding(f"door {door}", "warning", f"allowed, but without {lacking}: {short_list(found)}", fix)


def _check_people(config: Config, people: list[Member]) -> Iterator[Finding]:
    enrolled = {person.name for person in people if person.has_voice}
    waiting = {person.name for person in people} - enrolled
    without_digits = {person.name for person in people if person.has_voice and not person.has_digits}
    unconfirmed = {person.name for person in people if not person.listed}
    granted: dict[str, set[str]] = {}
    for person in people:
        for grant in person.grants:
            granted.setdefault(grant.door, set()).add(person.name)
    for name, door in config.doors.items():
        check, holders = f"door {name}", set((door.cards or {}).values())
        allowed = enrolled | holders if door.allow is None else set(door.allow)
        if heirs := unconfirmed & {*holders, *(door.allow or ())}:
            fix = "If the config means them, run `vfstream confirm-name NAME`. Otherwise take the name out of it."
            yield Finding(check, "warning", f"enrolled under somebody's former name: {short_list(heirs)}", fix)
        if door.from_store and not (allowed := granted.get(name, set())):
            yield Finding(check, "warning", "nobody has a right to it", f"Run `vfstream grant NAME --door {name}`.")
        if expected := allowed & waiting:
            yield Finding(check, "warning", f"waiting to enrol: {short_list(expected)}", _INVITE)
        if missing := allowed - enrolled - waiting:
            fix = "Run `vfstream enroll NAME --mic`, or correct the spelling in the config."
            yield Finding(check, "warning", f"not enrolled: {short_list(missing)}", fix)
        if barred := holders - allowed:
            fix = "Give them the door, or remove their cards."
            yield Finding(check, "warning", f"with a card, but not allowed: {short_list(barred)}", fix)
        if door.mode == "door" and door.challenge == "digits" and (unable := allowed & without_digits):
            fix = "This door prompts for digits. Run `vfstream enroll NAME --mic --replace`."
            yield Finding(check, "warning", f"enrolled without digits: {short_list(unable)}", fix)


def _private(check: str, paths: Iterable[Path]) -> Iterator[Finding]:
    for path in dict.fromkeys(paths):
        if path.is_file() and path.stat().st_mode & stat.S_IROTH:
            yield Finding(check, "warning", f"every user may read {path}", "Take that away with `chmod o= FILE`.")
