"""What all sections of the config share: no unknown keys, and the types of names, topics and files."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from vfstream.errors import VfstreamError
from vfstream.text import MAX_NAME_LENGTH, canonical, is_name

SERVICE_CREDENTIALS = Path("/run/credentials/vfstream.service")
"""Where systemd keeps the running service's credentials. A command outside the unit looks there, if it needs one."""

MAX_PROBLEMS = 100
"""No more are listed."""

KeyPath = tuple[str | int, ...]
Conflicts = list[tuple[KeyPath, str]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    def conflicts(self) -> Conflicts:
        """Keys that are each valid and do not go together, with what to do about it."""
        return []

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        # Aliases can repeat an error thousands of times, so no section is checked once there are enough.
        context = info.context or {}
        if (earlier := context.get("problems", 0)) > MAX_PROBLEMS:
            raise ValueError("not checked")
        # Unknown keys are set aside, so that they do not hide the conflicts among the others.
        problems: Conflicts = []
        if isinstance(data, dict):
            known = cls.model_fields
            unknown = [key for key in data if key not in known]
            problems = [((key,), cls._unknown(key)) for key in unknown[: MAX_PROBLEMS + 1]]
            data = {key: value for key, value in data.items() if key in known}
        errors: list[InitErrorDetails] = []
        try:
            section = handler(data)
            problems += section.conflicts()
        except ValidationError as error:
            # Some of pydantic's own types of error, such as a path's, cannot be raised again by their names.
            errors = [
                InitErrorDetails(type=PydanticCustomError(each["type"], each["msg"]), loc=each["loc"], input=None)
                for each in error.errors(include_url=False)[: MAX_PROBLEMS + 1]
            ]
        errors += [
            InitErrorDetails(type="value_error", loc=key, input=None, ctx={"error": ValueError(message)})
            for key, message in problems[: MAX_PROBLEMS + 1]
        ]
        if errors:
            context["problems"] = earlier + len(errors)
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return section

    @classmethod
    def _unknown(cls, key: object) -> str:
        if f"{key}_file" in cls.model_fields:
            return f"secrets stay out of the config; put it in a file, and name that in `{key}_file`"
        close = get_close_matches(str(key).lower(), cls.model_fields, n=1)
        return (
            f"unknown key; did you mean `{close[0]}`?" if close else f"unknown key; use {', '.join(cls.model_fields)}"
        )


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the config file's folder, whatever the working directory is."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user


def _file(path: Path, info: ValidationInfo) -> Path:
    name = str(path).removeprefix("credential:")
    if name == str(path):
        return beside_config(path, info)
    return Path(os.environ.get("CREDENTIALS_DIRECTORY", SERVICE_CREDENTIALS), name)


def read_secret(path: Path) -> str:
    """A password, token or key, without the white space that editors leave around it."""
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise VfstreamError(f"cannot read {path}: {error.strerror}{credential_hint(path)}") from error
    except UnicodeError:
        raise VfstreamError(f"{path} is not UTF-8 text") from None
    if not secret:
        raise VfstreamError(f"{path} is empty")
    return secret


def credential_hint(path: Path) -> str:
    if path.parent != SERVICE_CREDENTIALS:
        return ""
    return f"; a credential exists only while the service runs, with LoadCredential={path.name}:PATH in its unit"


def switch(value: object) -> object:
    """Lets `true` stand for a section with its defaults, and `false` for none."""
    if isinstance(value, str | bool):
        return {} if TypeAdapter(bool).validate_python(value) else None
    return value


def _topic(topic: str) -> str:
    if not topic or not topic.isprintable() or re.search(r"[+#]|^\$", topic):
        raise ValueError("a topic cannot be empty, start with $, or hold +, # or control characters")
    return topic


def _level(name: str) -> str:
    if "/" in name or not name or not name.isprintable() or re.search(r"[+#]", name):
        raise ValueError("this name becomes part of a topic, so it cannot be empty or hold /, + or #")
    return name


def _name(name: str) -> str:
    if not is_name(name := canonical(name)):
        raise ValueError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters")
    return name


File = Annotated[Path, AfterValidator(_file)]
"""A path, or `credential:NAME` for one of systemd's credentials."""
Topic = Annotated[str, Field(max_length=512), AfterValidator(_topic)]
Level = Annotated[str, Field(max_length=64), AfterValidator(_level)]
"""One level of a topic."""
PersonName = Annotated[str, AfterValidator(_name)]
Port = Annotated[int, Field(ge=1, le=65535)]
