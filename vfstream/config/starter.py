"""A first config for one door, with the tokens, keys and certificate that it names."""

import datetime
import ipaddress
import os
import re
import secrets
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from vfstream.config.load import parse_config
from vfstream.config.root import Config
from vfstream.config.wyoming import WYOMING_PORT
from vfstream.errors import VfstreamError

CONFIG_FILE = "config.yaml"
CERTIFICATE_DAYS = 825
"""The longest that Apple's devices accept."""

_HEADER = "# Relative paths start at this file's folder. `vfstream doctor --config FILE` checks this file.\n"


@dataclass(frozen=True)
class Choices:
    door: str
    audio: str
    claims: str
    broker: str
    fallback: bool = False
    """The door then also takes PINs, or cards where `claims` is `pin`."""
    port: int | None = None
    tls: bool = False
    username: str = ""
    password: str = field(default="", repr=False)
    """Empty to have one made."""
    device: str = ""
    camera: str = field(default="", repr=False)
    """An RTSP address, which may hold a password."""
    home_assistant: bool = False
    allow_from: str = ""
    """Home Assistant's address, if Assist runs on another machine."""
    speech_to_text: str = ""
    """With it, the door says who spoke Assist's commands, and opens nothing."""
    media_player: str = ""
    say_command: str = ""
    reader_topic: str = ""
    unlock_topic: str = ""
    unlock_payload: str = ""
    address: str = ""
    """The name under which other machines reach the console; empty for this machine alone."""
    store: str | None = None
    model: str | None = None


def write_starter(folder: Path, choices: Choices) -> Config:
    """Writes nothing unless the config is valid, and overwrites no file."""
    fields, files = _compose(choices)
    text = (_HEADER + yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)).encode()
    config = parse_config(text, folder / CONFIG_FILE)
    files[CONFIG_FILE] = text
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise VfstreamError(f"{folder} holds {', '.join(taken)} already; nothing was changed. Name an empty folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # A folder that passes its group on to new files is meant to be read by that group: the service's user.
    mode = 0o640 if folder.stat().st_mode & stat.S_ISGID else 0o600
    for name, content in files.items():
        (folder / name).touch(mode, exist_ok=False)
        (folder / name).chmod(mode)  # whatever the umask is
        (folder / name).write_bytes(content)
    return config


def _compose(choices: Choices) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The config's fields, and the content of each file that they name."""
    files: dict[str, bytes] = {}

    def secret(name: str, text: str = "") -> str:
        files[name] = f"{text or secrets.token_hex(32)}\n".encode()
        return name

    mqtt = {"host": choices.broker, "port": choices.port, "tls": choices.tls}
    if choices.username:
        mqtt |= {"username": choices.username, "password_file": secret("mqtt.password", choices.password)}
    audio: dict[str, Any] = {"source": choices.audio, "device": choices.device, "url": choices.camera}
    if login := re.fullmatch(r"(\w+://[^:/@]+):([^/]+)(@.*)", choices.camera):
        audio |= {"url": login[1] + login[3], "password_file": secret("camera.password", unquote(login[2]))}
    if choices.audio == "wyoming":
        audio |= {"host": choices.allow_from and "0.0.0.0", "port": WYOMING_PORT}
    second = ["card" if choices.claims == "pin" else "pin"] if choices.fallback else []
    door: dict[str, Any] = {
        "audio": _given(audio | {"allow_from": choices.allow_from}),
        "claims": choices.claims and [choices.claims, *second],
        "fallback": choices.fallback,
        "say": _say(choices),
        "reader": choices.reader_topic and {"topic": choices.reader_topic},
        "unlock": choices.unlock_topic and {"topic": choices.unlock_topic, "payload": choices.unlock_payload},
    }
    web: dict[str, Any] = {"token_file": secret("console.token")}
    if choices.speech_to_text:
        door |= {"mode": "assist", "speech_to_text": choices.speech_to_text, "allow": "all"}
    else:
        web["panels"] = {choices.door: {"token_file": secret("panel.token")}}
        door["hmac_key_file"] = None if choices.home_assistant else secret("door.key")  # Home Assistant cannot sign
    if choices.address:
        files["console.crt"], files["console.key"] = _self_signed(choices.address)
        web |= {"host": "0.0.0.0", "tls": {"cert_file": "console.crt", "key_file": "console.key"}}
    top: dict[str, Any] = {"mqtt": _given(mqtt), "store": choices.store or "store.db", "model": choices.model}
    top |= {"home_assistant": choices.home_assistant, "doors": {choices.door: _given(door)}, "web": web}
    return _given(top), files


def _say(choices: Choices) -> dict[str, str] | None:
    if choices.media_player or choices.say_command:
        preset = choices.media_player and "home-assistant"
        return _given({"preset": preset, "media_player": choices.media_player, "command": choices.say_command})
    return {"preset": "assist"} if choices.audio == "wyoming" and not choices.speech_to_text else None


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _self_signed(address: str) -> tuple[bytes, bytes]:
    """A certificate and its key. Browsers give the microphone only to pages on HTTPS or on this machine."""
    name: x509.GeneralName
    try:
        name = x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        if not (address.isascii() and all(label.replace("-", "").isalnum() for label in address.split("."))):
            raise VfstreamError(f"{address!r} is not a host name or an IP address, such as door.local") from None
        name = x509.DNSName(address)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "vfstream")])
    start = now - datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + datetime.timedelta(days=CERTIFICATE_DAYS))
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private
