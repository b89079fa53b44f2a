"""The people of a site: the store and the engine together, as the daemon, the console and the commands use them."""

from vfstream.people.attempts import Attempt, Watch
from vfstream.people.drafts import NameReusedError
from vfstream.people.people import CONSENT, People, enrolment_prompts

__all__ = ["CONSENT", "Attempt", "NameReusedError", "People", "Watch", "enrolment_prompts"]
