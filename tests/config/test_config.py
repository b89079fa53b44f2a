from pathlib import Path
from typing import get_args, get_origin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.config import Config, load_config
from vfstream.config.section import Section
from vfstream.errors import VfstreamError

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.yaml"))
DOOR = "doors:\n  front:\n    allow: all\n"
UNLOCK = "    unlock: {topic: lock, payload: open}\n    claims: [pin]\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "vfstream.yaml"

    def load(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    load.folder = path.parent
    return load


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_examples_load_the_same_as_windows_saves_them(load, path, encoding):
    assert load(path.read_text().replace("\n", "\r\n").encode(encoding)) == load(path.read_text())


def test_defaults_are_the_safe_ones(load):
    door = load(DOOR).doors["front"]
    assert (door.challenge, door.claim_kinds, door.unlock) == ("digits", {"name"}, None)
    assert load(DOOR + "    cards: {1: alice}").doors["front"].claim_kinds == {"card"}
    assert load(DOOR + "    cards: {}\n").doors["front"].claim_kinds == {"card"}


def test_a_door_that_unlocks_takes_names_only_if_its_claims_say_so(load):
    door = "doors:\n  front:\n    unlock: {topic: lock, payload: open}\n"
    assert load(door).rules("front").claims == {"card", "pin"}
    assert load(door + "    allow: all\n    reader: {topic: cards}").rules("front").claims == {"card"}
    assert load(door + "    allow: all\n    claims: [name]").rules("front").claims == {"name"}
    with pytest.raises(VfstreamError, match=r":3: doors.front.unlock: .* add `claims: \[pin\]`"):
        load(door + "    allow: all")


def test_all_errors_come_together_with_key_and_line(load):
    text = """mqtt:
  port: many
doors:
  front:
    alow: [alice]
    audio: {rate: 16}
  back:
    allow: all
    allow: [bob]
    challenge: none
    unlock: {topic: lock, payload: open}
    colour: red
"""
    with pytest.raises(VfstreamError) as error:
        load(text)
    lines = [line.partition("vfstream.yaml:")[2] for line in str(error.value).splitlines()]
    assert {line.rsplit(": ", line.count(": ") - 1)[0] for line in lines} == {
        "2: mqtt.port",
        "5: doors.front.alow",
        "6: doors.front.audio.rate",
        "9: doors.back.allow",
        "11: doors.back.unlock",
        "12: doors.back.colour",
    }
    assert "did you mean `allow`" in str(error.value)


def every_key(section=Config, path=()):
    for name, field in section.model_fields.items():
        yield (key := (*path, name))
        for inner in (field.annotation, *get_args(field.annotation)):
            if get_origin(inner) is None and isinstance(inner, type) and issubclass(inner, Section):
                yield from every_key(inner, (*key, "front") if get_origin(field.annotation) is dict else key)


def with_value(key, value):
    return "".join(f"\n{' ' * depth}{name}:" for depth, name in enumerate(key)) + f" {value}"


@pytest.mark.parametrize("value", ["", "~", "''", "' '"])
def test_an_empty_value_is_an_error_for_every_key(load, value):
    keys = [key for key in every_key() if key[-1] != "payload" or "'" not in value]
    assert {("doors", "front", "hmac_key_file"), ("mqtt", "tls", "ca_file"), ("web", "panels")} < set(keys)
    for key in keys:
        with pytest.raises(VfstreamError, match=f":{len(key) + 1}: {'.'.join(key)}: needs a value") as caught:
            load(with_value(key, value))
        assert str(caught.value).count(f" {'.'.join(key)}: ") == 1


def test_a_payload_or_an_argument_can_be_empty_text(load):
    door = "doors: {a: {unlock: {topic: lock, payload: ''}, audio: {source: pipe, command: [sox, '']}}}"
    assert load(door).doors["a"].unlock.payload == ""


@pytest.mark.parametrize("value", ["[a]", "{a: b}", "[[a]]", "[]", "{}"])
def test_a_list_or_a_map_crashes_no_key(load, value):
    for key in every_key():
        cause = f"{'.'.join(key)}: should be the name of one file" if key[-1].endswith("_file") else "vfstream.yaml"
        with pytest.raises(VfstreamError, match=cause):
            load(with_value(key, value) + "\nunknown: 1")


@pytest.mark.parametrize("claims", ["[card]", "[name, anyone]"])
def test_the_fallback_needs_a_second_credential(load, claims):
    with pytest.raises(VfstreamError, match=r"doors.front.fallback: needs two of"):
        load(f"{DOOR}    claims: {claims}\n    fallback: true\n")


def test_names_and_cards_stay_as_typed(load):
    door = load("doors:\n  1:\n    allow: [No, 007, Zoe\u0308]\n    cards: {0123: No, 12:34: 007}").doors["1"]
    assert door.allow == ("No", "007", "Zo\u00eb")
    assert door.cards == {"0123": "No", "12:34": "007"}


def test_doors_can_share_settings(load):
    config = load("doors:\n  a: &shared {allow: [x], answer_seconds: 7}\n  b: {<<: *shared, allow: [y]}")
    assert (config.doors["b"].allow, config.doors["b"].answer_seconds) == (("y",), 7)


def test_paths_start_at_the_config_or_at_systemds_credentials(load, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", "/run/credentials/x")
    config = load(DOOR + "store: db\nmodel: none\nmqtt: {username: u, password_file: 'credential:mqtt'}")
    assert (config.store, config.model) == (str(load.folder / "db"), "none")
    assert config.mqtt.password_file == Path("/run/credentials/x/mqtt")


@pytest.mark.parametrize(
    ("unsafe", "override"),
    [
        (UNLOCK + "    challenge: none\n", "    insecure_unlock_without_challenge: true"),
        (UNLOCK + "mqtt: {host: broker.example}\n", "insecure_unlock_without_login: true"),
        (UNLOCK + "mqtt: {host: 192.0.2.1, username: u, tls: true}\n", "insecure_unlock_without_login: yes"),
    ],
)
def test_an_unsafe_unlock_needs_its_override_by_name(load, unsafe, override):
    with pytest.raises(VfstreamError, match=override.strip().split(":")[0]):
        load(DOOR + unsafe)
    assert load(DOOR + unsafe + override).doors["front"].unlock


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("node: a\ndoors:\u00a0x\nb: c", "line 2 holds a no-break space"),
        ("- a", "section"),
        ("doors:\n\tfront:", "not tabs"),
        ("doors: {front: {allow: }}", "write `all`"),
        ("doors:\n  front:\n    allow: alice, bob", r"\[alice, bob\]"),
        ("doors: {a/b: {allow: all}}", "part of a topic"),
        (DOOR + "    mode: background\n" + UNLOCK, "opens nothing"),
        (DOOR + "    cards: {04:A2: a, 04a2: b}", "already belongs to a"),
        (DOOR + "    audio: {device: USB}", "does not apply to `source: mqtt`"),
        (DOOR + "    unlock: {preset: esp-rfid, topic: t}", "ip: required"),
        (DOOR + "    unlock: {topic: t, payload: $name}", "can hold only"),
        (DOOR + "false_accept_rate: 0.1", "0.1%"),
        (DOOR + "mqtt: {password: hunter2}", "password_file"),
        (DOOR + "mqtt: {tls: maybe}", "true"),
        (DOOR + "node: !secret node", "tag"),
        ("a: &a [*a]", "levels"),
        pytest.param(f"doors: {{a: {{allow: [&a {'é' * 100_000}{', *a' * 30_000}]}}}}", "32 MB", id="aliased text"),
        pytest.param(f"? {'k' * 100_000}\n: 1", "200 characters", id="long key"),
        pytest.param("a: " + "[" * 100_000, "levels|nesting", id="deep"),
        pytest.param("- " * 100_000, "20 levels", id="deep blocks"),
        pytest.param("a: [" + "b," * 2_000_000 + "]", "300000 keys and values", id="many values"),
        pytest.param("#" * (5 << 20), "larger than", id="large"),
        (b"node: caf\xe9\n", "UTF-8"),
    ],
)
def test_a_bad_config_names_the_cause(load, text, cause):
    with pytest.raises(VfstreamError, match=cause) as error:
        load(text)
    assert "hunter2" not in str(error.value)


@settings(max_examples=150)
@given(
    st.sampled_from(EXAMPLES), st.floats(0, 1), st.integers(0, 30), st.text(":-[]{}&*!|>'\"\n\\ ~a0\0é?", max_size=6)
)
def test_a_damaged_config_loads_or_gets_a_message(load, path, where, length, junk):
    text = path.read_text()
    start = int(where * len(text))
    try:
        outcome = load(text[:start] + junk + text[start + length :]).doors
    except VfstreamError as error:
        outcome = "vfstream.yaml" in str(error)
    assert outcome


@pytest.mark.parametrize("start", ["doors:\n", "web:\n panels:\n"])
def test_errors_that_aliases_repeat_are_not_all_worked_out(load, monkeypatch, start):
    asked = []
    monkeypatch.setattr(Section, "_unknown", lambda key: asked.append(key) or "unknown key")
    keys = ", ".join(f"key{number}: 1" for number in range(60))
    with pytest.raises(VfstreamError, match=r"and more problems$") as caught:
        load(f"{start}  first: &door {{{keys}}}\n" + "".join(f"  d{number}: *door\n" for number in range(500)))
    assert len(str(caught.value).splitlines()) == 101
    assert len(asked) < 600


def test_a_bad_name_of_an_administrator_is_listed_with_the_other_problems(load):
    with pytest.raises(VfstreamError, match=r"(?s):4: nod: unknown key.*:7: web\.administrators\.a+: a name is 1 to"):
        load(f"{DOOR}nod: a\nweb:\n  administrators:\n    {'a' * 101}: {{token_file: t}}")
