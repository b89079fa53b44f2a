"""A watch whose voiceprints are not there yet."""

import numpy as np

from vfstream.demo.voices import OWNER
from vfstream.engine.outcome import Talker
from vfstream.people import People
from vfstream.people.candidates import CandidateLoader
from vfstream.people.voiceprints import RebuildingError
from vfstream.store import Store


def test_a_watch_is_unsure_during_a_rebuild_and_finds_another_voice_where_nobody_is_enrolled(
    tmp_path, engine, monkeypatch
):
    def states():
        return [change.state for chunk in np.array_split(OWNER.speech(0).samples, 16) for change in watch.feed(chunk)]

    def rebuilding(*_, **__):
        raise RebuildingError

    with Store(str(tmp_path / "store.db")) as store:
        people = People(store, engine)
        people.enrol("owner", [OWNER.speech(0)])
        with monkeypatch.context() as patch:
            patch.setattr(CandidateLoader, "load", rebuilding)
            watch = people.watch("owner")
            assert states() == [Talker.UNSURE]
        assert states()[-1] is Talker.VERIFIED
        people.delete("owner")
        assert states()[-1] is Talker.OTHER
