"""The prompt check: on the protocols, on hesitant and corrected answers, and on recordings made to pass many prompts.

python -m benchmarks.answers build/protocols [--part protocols|talker|ways|recordings|appended|voices]
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import combinations, permutations, product
from math import perm
from pathlib import Path

import numpy as np

from benchmarks.corpus import PADDING, Corpus, markdown
from vfstream.audio.augmentation import Environment, Rng, power
from vfstream.audio.units import HOP, RATE, Samples
from vfstream.audio.utterance import Utterance
from vfstream.engine.answers import DigitAnswer
from vfstream.engine.digits import DigitModel
from vfstream.engine.engine import Engine
from vfstream.engine.frontend import BLOCK_SECONDS, extract_blocks, extract_utterance
from vfstream.engine.outcome import Again, Take, Verdict
from vfstream.engine.prompted import MAX_PROMPTS
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolmentError
from vfstream.lab.lists import Label, read_protocol
from vfstream.lab.scoring import enrol_all
from vfstream.lab.training.data import EnvironmentSampler, excerpt, recordings
from vfstream.lab.training.variety import VoiceChange, siren
from vfstream.models.loading import load_engine
from vfstream.sources.files import read_audio

SETS = ("arabic", "words", "english")
DIGITS = "0123456789"
PROMPTS = perm(10, 5)
QUIET = Environment(snr_db=45)
TALKER_DB = 8
CONDITIONS = {"door": 1, "site": 2, "clean": 4}
"""Each is measured on every so many speakers."""

WAYS = {
    "Plain": "abcde",
    "A pause of 2.5 s after the third digit": "abc_____de",
    "A pause of 2.5 s after the first digit": "a_____bcde",
    "A second between all digits": "a__b__c__d__e",
    "A wrong digit, then the right one": "abxcde",
    'A wrong digit, "no", the right one': "axnbcde",
    "A fresh start after three digits": "abx_abcde",
    "A fresh start after five digits": "abcxen_abcde",
    "Two corrections": "axnbcynde",
    "A wrong digit, not corrected": "abxde",
    "A digit left out": "bcde",
}
"""a to e are the prompt's digits, x and y are others, n is a word that is no digit, and _ is half a second."""

VOICES = {
    "As recorded": (1, None, 1),
    "70 Hz": (1, 70, 0.92),
    "330 Hz": (1, 330, 1.25),
    "450 Hz": (1, 450, 1.35),
    "1.5 times the speed": (1.5, None, 1.5),
}
"""Tempo, pitch in Hz, and a factor on the formants."""

FRAGMENTS = {
    "None": (0, 0, [5]),
    "0.25 s after the last digit": (0.25, 1, [5]),
    "0.9 s after it, 12 dB louder": (0.9, 4, [5]),
    "0.25 s before the first digit": (0.25, 1, [0]),
    "0.12 s before, between and after the digits": (0.12, 1, [0, 1, 2, 3, 4, 5]),
}
"""The seconds and the gain of each fragment, and how many digits come before each."""


class Speaker:
    def __init__(self, engine: Engine, folder: Path, rng: Rng, change: VoiceChange | None = None) -> None:
        self._engine, self._folder, self._rng, self._change = engine, folder, rng, change
        self._word = cache(self._read)

    def _read(self, digit: str, take: int) -> Samples:
        paths = sorted(self._folder.glob(f"{digit}_*"))
        word = read_audio(paths[take % len(paths)])
        word = self._change.apply(word) if self._change else word
        ramp = np.minimum(np.arange(len(word), dtype=np.float32) / HOP, 1)
        return word * ramp * ramp[::-1] / word.std()

    def words(self, said: str) -> list[Samples]:
        """From takes that are not enrolled. A digit played backwards stands in for "no"."""
        other = {"_": np.zeros(RATE // 2, np.float32), "n": self._word("2", 0)[::-1]}
        return [self._word(d, -1 - int(self._rng.integers(5))) if d in DIGITS else other[d] for d in said]

    def string(self, words: Sequence[Samples]) -> Samples:
        spaced = [np.pad(word, (0, int(self._rng.uniform(0.02, 0.15) * RATE))) for word in words]
        return np.pad(np.concatenate(spaced), RATE // 2)

    @cached_property
    def voiceprint(self) -> Voiceprint:
        orders = [shuffled(self._rng) for _ in range(3)]
        strings = [self.string([self._word(digit, take) for digit in order]) for take, order in enumerate(orders)]
        takes = [Take(QUIET.augment(string, self._rng), order) for string, order in zip(strings, orders, strict=True)]
        return self._engine.enrol(takes, vetted=True)

    @cached_property
    def model(self) -> DigitModel:
        return DigitModel.from_arrays(self.voiceprint.arrays)

    def pitch(self) -> float:
        """The median, by autocorrelation, over the loudest 40 ms of each digit."""
        periods = []
        for word in self.words(DIGITS):
            start = int(np.convolve(word**2, np.ones(640), "valid").argmax())
            frame = word[start : start + 640]
            periods.append(40 + np.correlate(frame, frame, "full")[639 + 40 : 639 + 230].argmax())
        return RATE / float(np.median(periods))


def shuffled(rng: Rng) -> str:
    return "".join(rng.permutation(list(DIGITS)))


def seconds_to_pass(model: DigitModel, blocks: Sequence[Utterance | None], prompt: str) -> float | None:
    """The audio that the check needs, or None if the answer fails."""
    answer = DigitAnswer(prompt, lambda _: model)
    ends = ((count, segment) for count, block in enumerate(blocks, 1) if (segment := answer.feed(block)))
    count, segment = next(ends, None) or (len(blocks), answer.end())
    return count * BLOCK_SECONDS if segment and segment.prompt_ok else None


def passes(model: DigitModel, blocks: Sequence[Utterance | None], prompt: str) -> bool:
    return seconds_to_pass(model, blocks, prompt) is not None


def visit(engine: Engine, owner: Voiceprint, prompts: Sequence[str], answers: Iterable[Samples]) -> Verdict:
    """A claim to be somebody who lives alone."""
    attempt = engine.attempt({"owner": owner}, prompt=prompts[0])
    for index, (prompt, samples) in enumerate(zip(prompts, answers, strict=True)):
        if index:
            attempt.prompt(prompt)
        attempt.feed(samples)
        if not isinstance(attempt.pause(), Again):
            break
    return attempt.finish()


def folders(corpus: Corpus, every: int) -> list[Path]:
    return [folder for name in SETS[:2] for folder in sorted((corpus.clips / "digits" / name).iterdir())[::every]]


def sampler(corpus: Corpus) -> EnvironmentSampler:
    talkers = recordings(corpus.clips / "train" / "libri")[::20]
    return EnvironmentSampler(corpus.clips, list(map(read_audio, talkers)))


def percent(outcomes: Sequence[float]) -> str:
    return f"{100 * np.mean(outcomes):.1f}"


def end_of_speech(clean: Samples) -> float:
    """The end of the last 10 ms that are within 25 dB of the last word's loudest, in seconds."""
    levels = np.square(clean[: len(clean) // HOP * HOP]).reshape(-1, HOP).sum(axis=1)
    return float(np.flatnonzero(levels > levels[-130:].max() / 300)[-1] + 1) * HOP / RATE


def with_noise_going_on(samples: Samples) -> Samples:
    """3 s more of the noise that came before the speech."""
    noise = samples[RATE // 20 : PADDING - RATE // 20]
    return np.concatenate([samples, np.pad(noise, (0, 3 * RATE - len(noise)), "reflect")])


def ends_of_answers(corpus: Corpus, name: str) -> dict[tuple[str, str], float]:
    """By speaker and digits. Every condition has the same answers, and `clean` shows where they end."""
    trials = read_protocol(corpus.protocol(f"{name}-clean") / "trials.tsv").trials
    return {(t.claim, t.prompts[0]): end_of_speech(read_audio(t.paths[0])) for t in trials if t.label is Label.TARGET}


def protocols(engine: Engine, corpus: Corpus) -> str:
    rows, ends = [], {name: ends_of_answers(corpus, name) for name in SETS}
    for condition, every in CONDITIONS.items():
        failed, passed, waits = [], defaultdict(list), []
        for name in SETS:
            protocol = read_protocol(corpus.protocol(f"{name}-{condition}") / "trials.tsv")
            speakers = sorted({row.speaker for row in protocol.enrolment})[::every]
            people = enrol_all(engine, [row for row in protocol.enrolment if row.speaker in speakers])
            models = {who: DigitModel.from_arrays(person.arrays) for who, person in people.items()}
            outcomes, trials = defaultdict(list), defaultdict(list)
            for trial in protocol.trials:
                if trial.claim in models and trial.label in (Label.TARGET, Label.REPLAY, Label.NEAR):
                    trials[trial.paths[0]].append(trial)
            for path, own in trials.items():
                blocks = extract_blocks(engine.tdnn, with_noise_going_on(read_audio(path)))
                for trial in own:
                    seconds = seconds_to_pass(models[trial.claim], blocks, trial.prompts[0])
                    outcomes[trial.label].append(seconds is not None)
                    if seconds and trial.label is Label.TARGET:
                        waits.append(seconds - ends[name][trial.claim, trial.prompts[0]])
            failed.append(percent(np.logical_not(outcomes[Label.TARGET])))
            for label in Label.REPLAY, Label.NEAR:
                passed[label].append(np.mean(outcomes[label]))
        shares = [f"{np.mean(passed[Label.REPLAY]):.2%}"[:-1], percent(passed[Label.NEAR])]
        rows.append([f"`{condition}`", *failed, *shares, *(f"{wait:.2f}" for wait in np.quantile(waits, [0.5, 0.95]))])
    owners = [f"Owners failed, `{name}`" for name in SETS]
    return markdown(["Condition", *owners, "Replays passed", "One digit off passed", "Wait in s, median", "p95"], rows)


def talker(_: Engine, corpus: Corpus, visits: int = 200) -> str:
    """Visits of the `clean` protocols over quieter talk: somebody reading, or for a stranger the owner's digits."""
    engine, rng, rows = load_engine(str(corpus.model)), np.random.default_rng(4), []
    readers = list(map(read_audio, recordings(corpus.clips / "speech" / "libri")[::10]))

    def mixed(talk: Samples, path: Path) -> Samples:
        said = read_audio(path)
        gain = np.float32(np.sqrt(power(said[PADDING:-PADDING])) * 10 ** (-TALKER_DB / 20))
        return (said + gain * excerpt(talk, len(said), rng)) / 2

    for name in SETS:
        protocol = read_protocol(corpus.protocol(f"{name}-clean") / "visits.tsv")
        people, enrolled = enrol_all(engine, protocol.enrolment), defaultdict(list)
        for row in protocol.enrolment:
            enrolled[row.speaker].append(read_audio(row.path)[PADDING:-PADDING])
        accepted = defaultdict(list)
        for label, count in (Label.TARGET, visits // 2), (Label.IMPOSTOR, visits):
            trials = [trial for trial in protocol.trials if trial.label is label]
            for trial in (trials[index] for index in rng.permutation(len(trials))[:count]):
                own = label is Label.TARGET
                talk = readers[rng.integers(len(readers))] if own else np.concatenate(enrolled[trial.claim])
                answers = [mixed(talk, path) for path in trial.paths]
                accepted[label].append(bool(visit(engine, people[trial.claim], trial.prompts, answers)))
        away, let_in = np.logical_not(accepted[Label.TARGET]), accepted[Label.IMPOSTOR]
        rows.append([f"`{name}`", *(f"{sum(each)} of {len(each)}" for each in (away, let_in))])
    return markdown(["Set", "Owners turned away", "Strangers let in"], rows)


def ways(engine: Engine, corpus: Corpus, every: int = 2) -> str:
    rng, rooms, outcomes = np.random.default_rng(0), sampler(corpus), defaultdict(list)
    for folder in folders(corpus, every):
        speaker = Speaker(engine, folder, rng)
        for way, pattern in WAYS.items():
            for noisy in False, True, False, True:
                order = shuffled(rng)
                said = speaker.string(speaker.words(pattern.translate(str.maketrans("abcdexy", order[:7]))))
                recorded = (rooms.noisy_room(rng, (5, 15)) if noisy else QUIET).augment(said, rng)
                blocks = extract_blocks(engine.tdnn, recorded)
                outcomes[way, noisy].append(passes(speaker.model, blocks, order[:5]))
    rows = [[way, percent(outcomes[way, False]), percent(outcomes[way, True])] for way in WAYS]
    return markdown(["Answer", "Passed in quiet", "In a noisy room"], rows)


def constructed(speaker: Speaker, rooms: EnvironmentSampler, rng: Rng) -> Iterator[tuple[str, list[str], Samples]]:
    """Each recording's kind, the strings that are said in it at once, and its samples."""
    order, other, third = shuffled(rng), shuffled(rng), shuffled(rng)
    long = order + other[:6]

    def say(said: str) -> Samples:
        return speaker.string(speaker.words(said))

    def overlaid(*strings: str) -> Samples:
        slots = zip(*map(speaker.words, strings), strict=True)
        return speaker.string([sum(np.pad(w, (0, max(map(len, slot)) - len(w))) for w in slot) for slot in slots])

    returning = "".join(order[0] * (not index % 3) + digit for index, digit in enumerate(order[1:]))
    yield "Five digits", [order[:5]], say(order[:5])
    yield "Ten digits", [order], say(order)
    graded = [word * np.float32(0.4 if index % 3 else 1) for index, word in enumerate(speaker.words(order))]
    yield "Ten digits, six of them 8 dB softer", [order], speaker.string(graded)
    yield "Ten digits with pauses", [order], say("_".join(order))
    yield "Sixteen digits, 1.5 times as fast", [long], VoiceChange(1.5, 1, 1).apply(say(long))
    yield "The first digit again and again", [returning], say(returning)
    yield "Counting", [DIGITS * 2], say(DIGITS * 2)
    yield "Five digits in noise at 0 dB", [order[:5]], rooms.noisy_room(rng, (0, 0)).augment(say(order[:5]), rng)
    yield "Ten digits in noise at 3 dB", [order], rooms.noisy_room(rng, (3, 3)).augment(say(order), rng)
    yield "Two strings of five at once", [order[:5], order[5:]], overlaid(order[:5], order[5:])
    yield "Three strings of five at once", [order[:5], order[5:], third[:5]], overlaid(order[:5], order[5:], third[:5])
    yield "Two strings of ten at once", [order, other], overlaid(order, other)


def prompts_passed(accepts: Callable[[str], bool], strings: Sequence[str], rng: Rng) -> set[str]:
    """Tries what was said with up to two stretches left out, and then the neighbours of each prompt that passes."""
    places = [
        p for p in combinations(range(min(len(strings[0]), 13)), 5) if np.count_nonzero(np.diff(p, prepend=-1) > 1) < 3
    ]
    places = [p for p in places if np.sort(np.diff(p, prepend=-1))[-2] <= 2]
    waiting = {"".join(string[index] for index in place) for place in places for string in strings}
    for place in places[:1] * 100 + places if len(strings) > 1 else []:
        waiting.add("".join(rng.choice(strings)[index] for index in place))
    tried, passed = set(), set()
    waiting |= neighbours(strings[0][:5])
    while waiting := {prompt for prompt in waiting - tried if len(set(prompt)) == 5}:
        tried |= waiting
        passed |= (found := set(filter(accepts, waiting)))
        waiting = set().union(*map(neighbours, found))
    return passed


def neighbours(prompt: str) -> set[str]:
    """With one digit changed, or with one inserted and the last dropped."""
    edits = product(range(5), DIGITS, (0, 1))
    return {(prompt[:place] + digit + prompt[place + replaced :])[:5] for place, digit, replaced in edits}


def fixed_recordings(engine: Engine, corpus: Corpus, every: int = 16) -> str:
    rng, rooms, counts = np.random.default_rng(1), sampler(corpus), defaultdict(list)
    for folder in folders(corpus, every):
        speaker = Speaker(engine, folder, rng)
        for kind, strings, samples in constructed(speaker, rooms, rng):
            blocks = extract_blocks(engine.tdnn, QUIET.augment(samples[: 10 * RATE], rng))
            counts[kind].append(len(prompts_passed(partial(passes, speaker.model, blocks), strings, rng)))
    rows = [[kind, f"{np.mean(each):.0f}", f"{max(each)} ({max(each) / PROMPTS:.3%})"] for kind, each in counts.items()]
    return markdown(["Recording", "Prompts passed, mean", "Most"], rows)


def with_fragments(words: Sequence[Samples], recording: Samples, seconds: float, places: Sequence[int]) -> Samples:
    """A fragment follows its digit with no pause."""
    parts, length = [recording[:0], *(np.pad(word, (RATE // 12, 0)) for word in words)], int(seconds * RATE)
    for index, place in enumerate(places):
        parts[place] = np.concatenate([parts[place], recording[index * length :][:length]])
    return np.pad(np.concatenate(parts), RATE // 2)


def appended(_: Engine, corpus: Corpus, people: int = 12) -> str:
    """A stranger says the digits, and plays a recording of the owner among them. Every row has the same answers."""
    engine, rng = load_engine(str(corpus.model)), np.random.default_rng(3)
    speakers = [Speaker(engine, folder, rng) for folder in folders(corpus, 1)[:people]]
    verdicts = defaultdict(list)
    for seed, (owner, stranger) in enumerate(permutations(speakers, 2)):
        prompts = [shuffled(rng)[:5] for _ in range(MAX_PROMPTS)]
        answers = [(stranger.words(prompt), np.concatenate(owner.words(shuffled(rng)))) for prompt in prompts]
        for name, (seconds, gain, places) in FRAGMENTS.items():
            said = [
                with_fragments(words, recording * np.float32(gain), seconds, places) for words, recording in answers
            ]
            recorded = map(partial(QUIET.augment, rng=np.random.default_rng(seed)), said)
            verdicts[name].append(visit(engine, owner.voiceprint, prompts, recorded))
    rows = []
    for name, visits in verdicts.items():
        scores = [each.score for each in visits if each.score is not None and each.prompt_ok]
        accepted = f"{sum(map(bool, visits))} of {len(visits)}"
        rows.append([name, accepted, f"{np.median(scores):.2f}", f"{max(scores):.2f}"])
    return markdown(["Recording", "Visits accepted", "Median score", "Highest"], rows)


def voices(engine: Engine, corpus: Corpus, every: int = 6) -> str:
    def speech_seconds(samples: Samples) -> float:
        utterance = extract_utterance(engine.tdnn, QUIET.augment(samples, rng))
        return utterance.speech_seconds if utterance else 0

    rng, rows = np.random.default_rng(2), []
    adults = {folder: Speaker(engine, folder, rng) for folder in folders(corpus, every)}
    usual = {folder: speech_seconds(adult.string(adult.words(DIGITS))) for folder, adult in adults.items()}
    pitches = {folder: adult.pitch() for folder, adult in adults.items()}
    for name, (tempo, hertz, formants) in VOICES.items():
        shares, passed = [], []
        for folder in adults:
            pitch = max(0.5, round(20 * hertz / pitches[folder]) / 20) if hertz else tempo
            speaker = Speaker(engine, folder, rng, VoiceChange(tempo, pitch, formants))
            shares.append(speech_seconds(speaker.string(speaker.words(DIGITS))) * tempo / usual[folder])
            for prompt in (shuffled(rng)[:5] for _ in range(5)):
                recorded = QUIET.augment(speaker.string(speaker.words(prompt)), rng)
                try:
                    passed.append(passes(speaker.model, extract_blocks(engine.tdnn, recorded), prompt))
                except EnrolmentError:
                    passed.append(False)
        rows.append([name, percent(shares), percent([min(shares)]), percent(passed)])
    events = list(map(read_audio, recordings(corpus.clips / "noise" / "events")[1::2]))
    sirens = [np.pad(siren(4 * RATE, rng), RATE // 2) for _ in range(100)]
    taken = [percent([speech_seconds(sound) * RATE / len(sound) for sound in sounds]) for sounds in (events, sirens)]
    table = markdown(["Voice", "Speech heard, mean", "Least", "Enrolled and passed"], rows)
    return f"{table}\n\nTaken for speech: {taken[0]}% of the recorded sounds' time, and {taken[1]}% of the sirens'."


def main() -> None:
    parts = {
        "protocols": protocols,
        "talker": talker,
        "ways": ways,
        "recordings": fixed_recordings,
        "appended": appended,
        "voices": voices,
    }
    parser = Corpus.parser(__doc__)
    parser.add_argument("--part", choices=parts, action="append")
    options = parser.parse_args()
    corpus, engine = Corpus.from_options(options), load_engine("none")  # The prompt check uses no speaker model.
    for part in options.part or parts:
        print(parts[part](engine, corpus), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
