"""Error rates of vfstream and of sherpa-onnx on the same lists, as Markdown.

python -m benchmarks.accuracy build/protocols --calibrations build/models/held-out/neural
"""

import argparse
import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks import peer
from benchmarks.corpus import PADDING, Corpus, held_out_engine, markdown
from vfstream.audio.units import RATE, Floats
from vfstream.audio.utterance import Utterance
from vfstream.engine.attempt import Comparison
from vfstream.engine.outcome import Reason, Verdict
from vfstream.lab.lists import ENROLMENT_LIST, Label, Trial, read_protocol, read_trials
from vfstream.lab.report import scores_of
from vfstream.lab.scorefile import ScoredTrial, write_scores
from vfstream.lab.scoring import Scorer, in_scoring_order
from vfstream.scoring.error_rates import equal_error_rate
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

PROTOCOLS = [f"{s}-{c}" for s in ("arabic", "words", "english", "libri") for c in ("clean", "door", "site", "phone")]
LISTS = ("trials", "visits")
HINDSIGHT_RATE = 0.001
OTHER_VOICES = (Label.IMPOSTOR, Label.INSIDER)
SCREEN_MARGIN = 1.5
GROUP_SIZES = (3, 10, 30)
GROUP_DRAWS = 4

Scores = dict[str, Floats]
"""Under "<list>/<label>"."""


@dataclass(frozen=True)
class Result:
    name: str
    rates: dict[str, float | None]
    """In %."""
    peer: Scores


Column = Callable[[Result], float | None]


def screened(scorer: Scorer, trial: Trial, false_accept_rate: float, *, alone: bool) -> Verdict | None:
    """Spares the prompt check, which is most of a row's cost, for another voice that is not near the accept bound."""
    if trial.label not in OTHER_VOICES or not (scores := scorer.scores(trial, alone=alone)):
        return None
    near = max(scores) >= scorer.engine.system.bounds(false_accept_rate).accept - SCREEN_MARGIN
    return None if near else Verdict(Reason.NO_MATCH, score=scores[-1])


def sampled(visits: list[Trial], count: int) -> list[Trial]:
    """About that many visits, shared equally among the speakers, with all the claims on them but replays."""
    by_speaker, rng = defaultdict[str, list[Trial]](list), np.random.default_rng(0)
    for visit in visits:
        if visit.label is Label.TARGET:
            by_speaker[visit.claim].append(visit)
    each = max(1, round(count / len(by_speaker)))
    drawn = {own[index].paths for own in by_speaker.values() for index in rng.permutation(len(own))[:each]}
    return [visit for visit in visits if visit.paths in drawn and visit.label in (Label.TARGET, *OTHER_VOICES)]


class Identification:
    """Each visit against random groups of people, with its talker among them and without. There is no prompt check."""

    def __init__(self, scorer: Scorer, false_accept_rate: float) -> None:
        self._scorer, self._rate, self._rng = scorer, false_accept_rate, np.random.default_rng(0)
        self.errors = defaultdict[str, list[bool]](list)

    def add(self, visit: Trial) -> None:
        others, looks = sorted(self._scorer.voiceprints.keys() - {visit.claim}), self._scorer.looks(visit)
        for size in GROUP_SIZES:
            if size > len(others) + 1 or visit.claim not in self._scorer.voiceprints:
                continue
            for _ in range(GROUP_DRAWS if size < len(others) / 2 else 1):
                group = self._rng.permutation(others)[:size].tolist()
                self.errors[f"strangers among {size}"].append(self._identify(group, looks) is not None)
            self.errors[f"owners among {size}"].append(self._identify([visit.claim, *group[: size - 1]], looks) != 0)

    def _identify(self, group: list[str], looks: list[list[Utterance]]) -> int | None:
        people = {name: self._scorer.voiceprints[name] for name in group}
        comparison = Comparison(self._scorer.engine.system, people, [], self._rate)
        bounds = comparison.bounds()
        for scores in map(comparison.scores, looks):
            if not bounds.reject <= scores.max() < bounds.accept:
                return int(scores.argmax()) if scores.max() >= bounds.accept else None
        return None


def share(happened: np.ndarray) -> float | None:
    return 100 * float(happened.mean()) if len(happened) else None


@contextmanager
def _quiet() -> Iterator[None]:
    """The peer's C++ logs three lines for every recording that it resamples."""
    with os.fdopen(os.dup(2), "w") as kept, Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


@_quiet()
def peer_scores(corpus: Corpus, name: str) -> Scores:
    """Cosines of mean embeddings, of recordings without their padding. Kept beside the lists for later runs."""
    folder = corpus.protocol(name)
    sources = [corpus.model, Path(peer.__file__), folder / ENROLMENT_LIST, *(folder / f"{kind}.tsv" for kind in LISTS)]
    key = hashlib.sha256(peer.NAME.encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    if (kept := folder / f"peer-{key}.npz").exists():
        return dict(np.load(kept))
    extractor = peer.Peer(corpus.model)

    @cache
    def voice(*paths: Path) -> Floats:
        if len(paths) == 1:
            samples, rate = soundfile.read(paths[0], dtype="float32")  # It has a resampler of its own.
            padding = PADDING * rate // RATE
            vector = extractor.embed(samples[padding:-padding], rate)
        else:
            vector = np.sum([voice(path) for path in paths], axis=0)
        return vector / np.linalg.norm(vector)

    scores: Scores = {}
    for kind in LISTS:
        protocol = read_protocol(folder / f"{kind}.tsv")
        enrolled = {
            speaker: voice(*(row.path for row in protocol.enrolment if row.speaker == speaker))
            for speaker in {row.speaker for row in protocol.enrolment}
        }
        for label in Label:
            cosines = [enrolled[t.claim] @ voice(*t.paths) for t in protocol.trials if t.label is label]
            scores[f"{kind}/{label}"] = np.array(cosines)
    np.savez(kept.with_name("peer-partial.npz"), allow_pickle=False, **scores)
    kept.with_name("peer-partial.npz").replace(kept)
    return scores


def measure(corpus: Corpus, options: argparse.Namespace, name: str) -> Result:
    engine = held_out_engine(
        "none" if options.builtin else str(corpus.model), options.calibrations, name, system=options.system
    )
    folder, rate = corpus.protocol(name), options.false_accept_rate
    protocol, visits = read_protocol(folder / "trials.tsv"), read_trials(folder / "visits.tsv")
    if options.sample:
        protocol, visits = replace(protocol, trials=[]), sampled(visits, options.sample)
    with threadpool_limits(1):
        scorer = Scorer(engine, protocol.enrolment)
        verdicts, whole_visits, identification = {}, set(visits), Identification(scorer, rate)
        for trial in in_scoring_order([*protocol.trials, *visits]):
            if options.identification and trial.label is Label.TARGET and trial in whole_visits:
                identification.add(trial)
            early = None
            for alone in (True, False) if trial in whole_visits else (False,):
                # In the built-in systems, a cohort only lowers a score.
                if options.screen and not (options.builtin and early is not None):
                    early = screened(scorer, trial, rate, alone=alone)
                verdicts[trial, alone] = scorer.verdict(trial, rate, alone=alone) if early is None else early
    trials, grouped = (
        [ScoredTrial(trial, verdicts[trial, False]) for trial in rows] for rows in (protocol.trials, visits)
    )
    solitary = [ScoredTrial(trial, verdicts[trial, True]) for trial in visits]
    if options.scores:
        for kind, rows in {"trials": trials, "visits": grouped, "alone": solitary}.items():
            write_scores(options.scores / f"{name}-{kind}.tsv", rows)
    print(name, file=sys.stderr)
    identified = {key: share(np.array(errors)) for key, errors in identification.errors.items()}
    return Result(
        name, _rates(trials, grouped, solitary) | identified, {} if options.sample else peer_scores(corpus, name)
    )


def _rates(trials: list[ScoredTrial], visits: list[ScoredTrial], alone: list[ScoredTrial]) -> dict[str, float | None]:
    def accepted(rows: list[ScoredTrial], *labels: Label) -> np.ndarray:
        return np.array([row.verdict.accepted for row in rows if row.trial.label in labels], np.bool_)

    def passed(label: Label) -> np.ndarray:
        return np.array([r.verdict.prompt_ok for r in trials if r.trial.label is label and r.trial.prompts], np.bool_)

    talkers = {row.trial.paths: row.trial.claim for row in visits if row.trial.label is Label.TARGET}
    pairs = defaultdict[tuple[str, str], list[bool]](list)
    for row in alone:
        if row.trial.label in OTHER_VOICES:
            pairs[talkers[row.trial.paths], row.trial.claim].append(row.verdict.accepted)
    targets, impostors = scores_of(trials, Label.TARGET), scores_of(trials, Label.IMPOSTOR)
    return {
        "eer": 100 * equal_error_rate(targets, impostors) if trials else None,
        "owners": share(~accepted(visits, Label.TARGET)),
        "strangers": share(accepted(visits, Label.IMPOSTOR)),
        "insiders": share(accepted(visits, Label.INSIDER)),
        "replays": share(accepted(visits, Label.REPLAY)),
        "owners alone": share(~accepted(alone, Label.TARGET)),
        "strangers alone": share(accepted(alone, *OTHER_VOICES)),
        "pair": 100 * max(map(fmean, pairs.values())),
        "owners failed": share(~passed(Label.TARGET)),
        "replays passed": share(passed(Label.REPLAY)),
        "near passed": share(passed(Label.NEAR)),
    }


def hindsight_threshold(results: list[Result]) -> float:
    """The peer's one threshold that lets in HINDSIGHT_RATE of strangers, as a mean over the protocols."""
    strangers = [result.peer["visits/impostor"] for result in results]
    weights = np.concatenate([np.full(len(scores), 1 / len(scores)) for scores in strangers])
    return float(np.quantile(np.concatenate(strangers), 1 - HINDSIGHT_RATE, weights=weights, method="inverted_cdf"))


def ours(key: str) -> Column:
    return lambda result: result.rates.get(key)


def sample_table(results: list[Result]) -> str:
    columns = {
        "Owners turned away": ours("owners"),
        "Strangers let in": ours("strangers"),
        "Other members let in": ours("insiders"),
        "Alone: owners turned away": ours("owners alone"),
        "Alone: strangers let in": ours("strangers alone"),
    }
    return f"In %, on a sample of `visits.tsv`.\n\n{_table(results, columns)}"


def tables(results: list[Result]) -> str:
    strict = hindsight_threshold(results)
    voices: dict[str, Column] = {
        "EER": ours("eer"),
        "Peer's EER": lambda r: 100 * equal_error_rate(r.peer["trials/target"], r.peer["trials/impostor"]),
        "Strangers let in": ours("strangers"),
        f"Peer, at {peer.THRESHOLD}": lambda r: share(r.peer["visits/impostor"] >= peer.THRESHOLD),
        "Owners turned away": ours("owners"),
        f"Peer, at {strict:.2f}": lambda r: share(r.peer["visits/target"] <= strict),
        "Other members let in": ours("insiders"),
        "Replays let in": ours("replays"),
    }
    alone = {
        "Strangers let in": ours("strangers alone"),
        "Owners turned away": ours("owners alone"),
        "The most similar stranger let in": ours("pair"),
    }
    prompts = {
        "Owners failed": ours("owners failed"),
        "Replays passed": ours("replays passed"),
        "One digit off passed": ours("near passed"),
    }
    parts = [
        f"In %. EER is on `trials.tsv`, the rest on `visits.tsv`. The peer is {peer.NAME}: {peer.THRESHOLD} is the "
        f"threshold of its examples, and {strict:.2f} lets in {HINDSIGHT_RATE:.1%} of strangers, chosen in hindsight.",
        _table(results, voices),
        "With everyone in a home of one.",
        _table(results, alone),
    ]
    keys = [f"{who} among {size}" for who in ("strangers", "owners") for size in GROUP_SIZES]
    if identified := [result for result in results if keys[0] in result.rates]:
        columns = {key.capitalize(): ours(key) for key in keys}
        parts += ["Identification: strangers let in, and owners not named.", _table(identified, columns)]
    if prompted := [result for result in results if result.rates["owners failed"] is not None]:
        parts += ["The prompt check alone, on `trials.tsv`, in %.", _table(prompted, prompts)]
    return "\n\n".join(parts)


def _table(results: list[Result], columns: dict[str, Column]) -> str:
    rows = {result.name: [column(result) for column in columns.values()] for result in results}
    large = [values for name, values in rows.items() if not name.startswith("english")]  # One accept there is 0.4%.
    for title, chosen, summary in ("**Mean**", list(rows.values()), fmean), ("**Worst**, bar `english`", large, max):
        known = [[value for value in column if value is not None] for column in zip(*chosen, strict=True)]
        if known:
            rows[title] = [summary(values) if values else None for values in known]
    cells = ([name, *("" if value is None else f"{value:.2f}" for value in values)] for name, values in rows.items())
    return markdown(["Protocol", *columns], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    parser.add_argument("--only", nargs="+", default=PROTOCOLS, metavar="PROTOCOL", help="default: all 16")
    parser.add_argument("--calibrations", type=Path, help="a folder of <set>.npz, each fitted without that set")
    parser.add_argument("--builtin", action="store_true", help="run vfstream with --model none")
    parser.add_argument("--system", default="fused")
    parser.add_argument("--false-accept-rate", type=float, default=DEFAULT_FALSE_ACCEPT_RATE)
    parser.add_argument(
        "--screen", action="store_true", help=f"reject at once another voice that stays {SCREEN_MARGIN} under the bound"
    )
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--identification", action="store_true", help="also among 3, 10 and 30 people")
    extent.add_argument("--sample", type=int, metavar="N", help="a seeded sample of about N visits; no peer")
    parser.add_argument("--scores", type=Path, help="a folder in which to keep vfstream's score files")
    parser.add_argument("--jobs", type=int, default=1, help="protocols to run at once")
    options = parser.parse_args()
    corpus = Corpus.from_options(options)
    if options.calibrations and not any(options.calibrations.glob("*.npz")):
        parser.error(f"{options.calibrations} holds no calibrations")
    if options.sample is not None and options.sample < 1:
        parser.error("--sample takes a number of visits above 0")
    if options.scores:
        options.scores.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs) as jobs:
        results = list(jobs.map(partial(measure, corpus, options), options.only))
    print(sample_table(results) if options.sample else tables(results))


if __name__ == "__main__":
    main()
