"""Which tokens are good: those that the config lists and their files hold, as of the last reload, refused or not."""

import hashlib
import logging
import re
from contextlib import suppress
from pathlib import Path

import yaml
from pydantic import TypeAdapter, ValidationError

from vfstream.config.load import MAX_BYTES, check_size
from vfstream.config.section import File, read_secret
from vfstream.config.web import WebConfig
from vfstream.errors import VfstreamError

log = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 24
MAX_TOKEN_LENGTH = 512

Role = str | None
"""A panel's door, or None for the console."""
Tokens = dict[bytes, Role]
"""By a token's SHA-256, so that a lookup's timing tells nothing."""
TokenFiles = dict[Role, Path]

_FILE: TypeAdapter[Path] = TypeAdapter(File)


def token_files(config: WebConfig | None) -> TokenFiles:
    if config is None:
        return {}
    return {None: config.token_file, **{door: panel.token_file for door, panel in config.panels.items()}}


def read_tokens(config: WebConfig) -> Tokens:
    tokens, problems = _read(token_files(config))
    if problems:
        raise VfstreamError(problems[0])
    return tokens


def remaining_tokens(in_force: TokenFiles, listed: TokenFiles) -> Tokens:
    """Each file stands alone, so that one which is bad or unlisted ends its own token and no other."""
    tokens, problems = _read({role: path for role, path in in_force.items() if listed.get(role) == path})
    problems += [f"the config does not list {path}" for role, path in in_force.items() if listed.get(role) != path]
    for problem in problems:
        log.warning("a token has ended: %s", problem)
    return tokens


def listed_in_refused(path: Path) -> TokenFiles:
    """What a refused config still lists. A file that is not valid YAML lists nothing."""
    web = _web_section(path)
    files: TokenFiles = {}
    sections: dict[Role, object] = {None: web, **_mapping(web.get("panels"))}  # type: ignore[dict-item]
    for role, section in sections.items():
        with suppress(ValidationError):
            name = _mapping(section).get("token_file")
            files[role] = _FILE.validate_python(name, context={"folder": path.absolute().parent})
    return files


def _web_section(path: Path) -> dict[str, object]:
    with suppress(OSError, yaml.YAMLError, RecursionError), path.open("rb") as file:
        check_size(text := file.read(MAX_BYTES))
        return _mapping(_mapping(yaml.load(text, yaml.CBaseLoader)).get("web"))
    return {}


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _read(files: TokenFiles) -> tuple[Tokens, list[str]]:
    roles_by_digest: dict[bytes, list[Role]] = {}
    problems = []
    for role, path in files.items():
        try:
            roles_by_digest.setdefault(_digest(path), []).append(role)
        except VfstreamError as error:
            problems.append(str(error))
    for _, *others in roles_by_digest.values():
        problems += [f"web.panels.{door} needs a token of its own, and {files[door]} is in use" for door in others]
    return {digest: roles[0] for digest, roles in roles_by_digest.items() if len(roles) == 1}, problems


def _digest(path: Path) -> bytes:
    token = read_secret(path)
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},{MAX_TOKEN_LENGTH}}}", token):
        rule = f"a token is {MIN_TOKEN_LENGTH} to {MAX_TOKEN_LENGTH} ASCII characters without spaces"
        raise VfstreamError(f"{path}: {rule}; make one with `openssl rand -hex 32`")
    return hashlib.sha256(token.encode()).digest()
