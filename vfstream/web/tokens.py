"""Which tokens are good: those that the config lists and their files hold, as of the last reload, refused or not."""

import hashlib
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import TypeAdapter, ValidationError

from vfstream.config.load import MAX_BYTES, check_size
from vfstream.config.section import File, read_secret
from vfstream.config.web import WebConfig
from vfstream.errors import VfstreamError
from vfstream.text import canonical

log = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 24
MAX_TOKEN_LENGTH = 512


class Bearer(NamedTuple):
    """Who makes a request."""

    role: Literal["admin", "viewer", "panel"]
    name: str = ""
    """An administrator's, or a panel's door. Whoever has `web.token_file` has none."""

    @property
    def key(self) -> str:
        """Where the config lists them."""
        return f"web.{'panels' if self.role == 'panel' else 'administrators'}.{self.name}" if self.name else "web"


Tokens = dict[bytes, Bearer]
"""By a token's SHA-256, so that a lookup's timing tells nothing."""
TokenFiles = dict[Bearer, Path]

_FILE: TypeAdapter[Path] = TypeAdapter(File)


def token_files(config: WebConfig | None) -> TokenFiles:
    if config is None:
        return {}
    files = {Bearer("admin"): config.token_file} if config.token_file else {}
    files |= {Bearer(each.role, name): each.token_file for name, each in config.administrators.items()}
    return files | {Bearer("panel", door): panel.token_file for door, panel in config.panels.items()}


def read_tokens(config: WebConfig) -> Tokens:
    tokens, problems = _read(token_files(config))
    if problems:
        raise VfstreamError(problems[0])
    return tokens


def remaining_tokens(in_force: TokenFiles, listed: TokenFiles) -> Tokens:
    """Each file stands alone, so that one which is bad or unlisted ends its own token and no other."""
    tokens, problems = _read({who: path for who, path in in_force.items() if listed.get(who) == path})
    problems += [
        f"the config no longer lists {path} for the role {who.role} under {who.key}"
        for who, path in in_force.items()
        if listed.get(who) != path
    ]
    for problem in problems:
        log.warning("a token has ended: %s", problem)
    return tokens


def listed_in_refused(path: Path) -> TokenFiles:
    """What a refused config still lists. A file that is not valid YAML lists nothing."""
    web = _web_section(path)
    files: TokenFiles = {}
    sections: dict[Bearer, object] = {Bearer("admin"): web}
    sections |= {Bearer("panel", door): section for door, section in _mapping(web.get("panels")).items()}
    for name, section in _mapping(web.get("administrators")).items():
        # A misspelt role, or a misspelt key for it, must not leave somebody an admin who was meant to be a viewer.
        rest = {key: value for key, value in _mapping(section).items() if key != "token_file"}
        sections[Bearer("admin" if rest in ({}, {"role": "admin"}) else "viewer", canonical(name))] = section
    for who, section in sections.items():
        with suppress(ValidationError):
            file = _mapping(section).get("token_file")
            files[who] = _FILE.validate_python(file, context={"folder": path.absolute().parent})
    return files


def _web_section(path: Path) -> dict[str, object]:
    with suppress(OSError, yaml.YAMLError, RecursionError), path.open("rb") as file:
        check_size(text := file.read(MAX_BYTES))
        return _mapping(_mapping(yaml.load(text, yaml.CBaseLoader)).get("web"))
    return {}


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _read(files: TokenFiles) -> tuple[Tokens, list[str]]:
    bearers: dict[bytes, list[Bearer]] = {}
    problems = []
    for who, path in files.items():
        try:
            bearers.setdefault(_digest(path), []).append(who)
        except VfstreamError as error:
            problems.append(str(error))
    for _, *others in bearers.values():
        problems += [f"{who.key} needs a token of its own, and {files[who]} is in use" for who in others]
    return {digest: first for digest, (first, *others) in bearers.items() if not others}, problems


def _digest(path: Path) -> bytes:
    token = read_secret(path)
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},{MAX_TOKEN_LENGTH}}}", token):
        rule = f"a token is {MIN_TOKEN_LENGTH} to {MAX_TOKEN_LENGTH} ASCII characters without spaces"
        raise VfstreamError(f"{path}: {rule}; make one with `openssl rand -hex 32`")
    return hashlib.sha256(token.encode()).digest()
