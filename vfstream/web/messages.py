"""What a page may send over a socket, and how any message or request is read."""

from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from vfstream.errors import VfstreamError
from vfstream.text import clean_name

MAX_SHOWN_DOORS = 24

T = TypeVar("T")
Name = Annotated[str, AfterValidator(clean_name)]


class PageMessage(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Show(PageMessage):
    """The doors whose level the live view displays."""

    type: Literal["show"]
    doors: list[str] = Field(max_length=MAX_SHOWN_DOORS)


class Begin(PageMessage):
    type: Literal["begin", "trial"]
    name: Name
    consent: bool = False
    replace: bool = False
    add: bool = False
    reuse_name: bool = False
    door: str | None = None
    """Whose microphone to record from; None is the browser's."""


class RecordingControl(PageMessage):
    type: Literal["record", "stop", "continue"]


class PanelMessage(PageMessage):
    type: Literal["claim", "cancel", "resume", "microphone", "invitation", "continue"]
    speaker: Name | None = None
    pin: str | None = Field(default=None, pattern=r"^[0-9]{1,64}$", repr=False)
    """Or an invitation's code."""
    failed: bool = False
    """Of the microphone."""


def read(kind: type[T], text: str | bytes) -> T:
    try:
        return TypeAdapter(kind).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise VfstreamError(f"{'.'.join(map(str, first['loc'])) or 'the message'}: {first['msg']}") from None
