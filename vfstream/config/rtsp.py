"""A camera's address. It may hold a password, so no message repeats any part of it."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field

from vfstream.config.section import Conflicts, read_secret


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("rtsp", "rtsps") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or " " in url or (parts.username is None and "@" in url and ":" in parts.netloc):
        raise ValueError(
            "write rtsp://USER:PASSWORD@HOST:PORT/PATH; a password with a space, /, ? or # belongs in `password_file`"
        )
    return parts.scheme + url[len(parts.scheme) :]


RtspUrl = Annotated[str, Field(max_length=900), AfterValidator(_url)]


def rtsp_conflicts(url: str | None, password_file: Path | None) -> Conflicts:
    if url is None:
        return [(("url",), "required for `source: rtsp`, as in rtsp://USER:PASSWORD@HOST/PATH")]
    parts = urlsplit(url)
    if password_file and (not parts.username or parts.password is not None):
        return [(("password_file",), "needs a `url` with a user and no password, as in rtsp://USER@HOST/PATH")]
    return []


def url_with_password(url: str, password_file: Path | None) -> str:
    if password_file is None:
        return url
    netloc = urlsplit(url).netloc
    user, _, host = netloc.rpartition("@")
    return url.replace(netloc, f"{user}:{quote(read_secret(password_file), safe='')}@{host}", 1)
