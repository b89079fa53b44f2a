"""The engine's attempts and watches, which take account of changes to the store while they run."""

import time
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import overload

from vfstream.audio.units import Samples, as_samples
from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.engine import Engine
from vfstream.engine.outcome import Again, NearMiss, Presence, Progress, Reason, Talker, Verdict
from vfstream.people.candidates import CandidateLoader, Candidates, Names
from vfstream.people.voiceprints import RebuildingError
from vfstream.store import Store
from vfstream.store.vault import Stamp


class Attempt:
    """One try at being recognised. An accept stands only if the person is still enrolled and the log has it."""

    def __init__(
        self, inner: AttemptScorer, candidates: Candidates, store: Store, log: Callable[[Verdict], None] | None
    ) -> None:
        self._inner = inner
        self._stamps = candidates.stamps
        self._store = store
        self._log = log
        self.verdict: Verdict | None = None
        self.recognised: Stamp | None = None
        self.claimed = next(iter(self._stamps.values())) if len(self._stamps) == 1 else None

    def feed(self, samples: Samples) -> Verdict | Again | None:
        """The next mono float32 samples, any number of them. None asks for more."""
        outcome = self._inner.feed(as_samples(samples))
        return None if outcome is None else self._settle(outcome)

    @property
    def wanted(self) -> int:
        """`feed` does nothing before so many more samples have come, counted at 16 kHz."""
        return self._inner.wanted

    def prompt(self, digits: str) -> None:
        """After `Again`: the digits of the next answer."""
        self._inner.prompt(digits)

    def expect_playback(self, seconds: float) -> None:
        """Before an answer's audio: its first `seconds` may hold the prompt, spoken by a loudspeaker."""
        self._inner.expect_playback(seconds)

    def right_so_far(self) -> bool:
        """Whether the unfinished answer is the prompt's first digits, so that the rest is worth waiting for."""
        return self._inner.right_so_far()

    def skip(self, seconds: float) -> Verdict | Again | None:
        """No audio has come for this long, which counts as silence. The answer may go on."""
        outcome = self._inner.skip(seconds)
        return None if outcome is None else self._settle(outcome)

    def pause(self) -> Verdict | Again:
        """This answer's recording has ended."""
        return self._settle(self._inner.pause())

    def finish(self) -> Verdict:
        """Nothing more will come. Still unsure is a rejection."""
        return self._settle(self._inner.finish())

    def fail(self, fault: str) -> Verdict:
        """The audio cannot be trusted, for the reason given."""
        return self._settle(self._inner.fail(fault))

    def identify_command(self, samples: Samples) -> Verdict:
        """In place of `feed` and `finish`, for a whole spoken command. It may be brief, so it must open nothing."""
        return self._settle(self._inner.identify_command(as_samples(samples)))

    @property
    def progress(self) -> Progress:
        return self._inner.progress

    def glance(self) -> Progress:
        """For a display: `progress`, with a provisional score while an answer to a prompt is under way."""
        return self._inner.glance()

    def near_miss(self) -> NearMiss | None:
        """Of a claim that has ended in `no_match`. The person at the door must not learn whether there was one."""
        rejected = self.verdict is not None and self.verdict.reason is Reason.NO_MATCH
        return self._inner.near_miss() if rejected and self.claimed else None

    @overload
    def _settle(self, outcome: Verdict) -> Verdict: ...
    @overload
    def _settle(self, outcome: Again) -> Again: ...
    def _settle(self, outcome: Verdict | Again) -> Verdict | Again:
        if isinstance(outcome, Again):
            return outcome
        if self.verdict is None:
            stamp = self._stamps[outcome.speaker] if outcome.speaker is not None else None
            with self._store.transaction() if self._log else nullcontext():
                if stamp and not self._store.roster.still_enrolled(stamp):
                    stamp = None
                    outcome = replace(outcome, reason=Reason.UNKNOWN_SPEAKER, speaker=None, adaptation=None)
                if self._log:
                    self._log(outcome)
            self.verdict, self.recognised = outcome, stamp
        return self.verdict


class Watch:
    """Background verification of one stream. It looks for enrolments and deletions once for each second of audio."""

    def __init__(
        self, engine: Engine, loader: CandidateLoader, names: Names, rate: int, false_accept_rate: float
    ) -> None:
        self._start = partial(engine.watch, rate=rate, false_accept_rate=false_accept_rate)
        self._loader = loader
        self._names = names if names is None or isinstance(names, str) or callable(names) else list(names)
        self._rate = rate
        self._unchecked = 0
        self._state = Talker.SILENT
        self._rebuilding = False
        self._version: Hashable = None
        self._candidates = self._load(self._current_version())
        self._inner = self._start(self._candidates.voiceprints, list(self._candidates.cohort.values()))

    def feed(self, samples: Samples) -> list[Presence]:
        """The next mono float32 samples. Returns the changes of state or speaker."""
        samples, changes = as_samples(samples), []
        self._unchecked += len(samples)
        if self._unchecked >= self._rate and self._refresh() and self._state is not Talker.SILENT:
            changes += self._inner.reset()
        # Without its voiceprints, the engine takes everybody for a stranger.
        changes += [c for c in self._inner.feed(samples) if not (self._rebuilding and c.state is Talker.OTHER)]
        if changes:
            self._state = changes[-1].state
        return changes

    def _refresh(self) -> bool:
        """Whether it had to start afresh."""
        restart = False
        if (version := self._current_version()) != self._version:
            before = self._rebuilding, self._candidates.stamps, list(self._candidates.cohort)
            new = self._load(version)
            if restart := (self._rebuilding, new.stamps, list(new.cohort)) != before:
                self._candidates, self._inner = new, self._start(new.voiceprints, list(new.cohort.values()))
        self._unchecked = 0
        return restart

    def _current_version(self) -> Hashable:
        """Weekly hours can change a function's names with each minute."""
        return self._loader.version(), callable(self._names) and time.time() // 60

    def _load(self, version: Hashable) -> Candidates:
        """Nobody is verified until the voiceprints are rebuilt."""
        try:
            candidates = self._loader.load(self._names, wait=False)
        except RebuildingError:
            self._rebuilding = True
            return Candidates({}, {}, {})
        self._version, self._rebuilding = version, False
        return candidates
