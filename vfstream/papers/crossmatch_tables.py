"""Ariff et al.'s Tables 2 to 5, with measured figures beside theirs."""

from dataclasses import asdict
from typing import Any

import numpy as np
from rich.console import Group

from vfstream.papers.crossmatch_experiment import CrossmatchResults, Rates
from vfstream.papers.tables import beside, reduction, table
from vfstream.scoring.crossmatch import BEST, FUSIONS, NORMALISATIONS

# Published equal error rates, in %.
_TABLE_2 = (7.29, 7.54, 6.13, 7.61, 6.24, 7.33, 6.17, 5.98, 5.65, 5.18, 6.51)
_TABLE_3 = {  # the column of averages, in the order of NORMALISATIONS
    "sum": (1.78, 1.73, 1.93, 2.19, 1.94),
    "weighted": (1.64, 1.77, 1.39, 1.48, 1.23),
    "product": (1.94, 1.54, 1.82, 1.45, 1.95),
    "min": (1.74, 1.29, 1.72, 1.96, 1.64),
    "max": (1.65, 1.32, 1.33, 1.48, 1.69),
}
_TABLE_4 = {"Lowest": (4.55, 0.79), "Highest": (7.13, 1.84), "Average": (5.87, 1.04)}  # of its 15 clients
_TABLE_5 = ((3.43, 2.04), (4.32, 1.95), (5.57, 1.36), (5.96, 1.33), (6.51, 1.23))
_CLAIM = 79

_SESSIONS = (
    "Five successive blocks of takes stand in for the paper's five recording sessions. Half of each block is tested; "
    "the other half enrols, or fits the fusion and then updates the barcode."
)


def as_json(results: CrossmatchResults) -> dict[str, Any]:
    def full(rates: Rates) -> dict[str, Any]:
        figures = {"identification": rates.identification, "verification": rates.verification, **asdict(rates)}
        return {name: np.round(values, 2).tolist() for name, values in figures.items()}

    hmm, fused = results.hmm, results.fused
    return {
        "note": _SESSIONS,
        "speakers": results.speakers,
        "test_tokens": results.test_tokens,
        "chosen": dict(zip(("similarity", "build", "reading"), results.chosen, strict=True)),
        "eer": {
            "hmm": full(hmm),
            "fused": full(fused),
            "fusions": {":".join(name): full(rates) for name, rates in results.fusions.items()},
            "variants": {":".join(name): full(rates) for name, rates in results.variants.items()},
            "controls": {name: full(rates) for name, rates in results.controls.items()},
        },
        "reduction": {
            "identification": round(reduction(hmm.identification, fused.identification), 1),
            "verification": round(reduction(hmm.verification, fused.verification), 1),
        },
    }


def as_tables(results: CrossmatchResults) -> Group:
    hmm, fused = results.hmm, results.fused
    similarity, build, reading = results.chosen
    by_digit = zip([*"0123456789", "Average"], [*hmm.by_digit, hmm.identification], _TABLE_2, strict=True)
    by_session = zip(hmm.by_session, fused.by_session, _TABLE_5, strict=True)
    return Group(
        f"{len(results.speakers)} speakers and {results.test_tokens} test tokens. {_SESSIONS}\n"
        f"Equal error rates in %, with the paper's in brackets. Fused means {':'.join(BEST)}.\n"
        f"Chosen on validation tokens: {similarity}, {build}, and equation 5 over the {reading} range.\n",
        table(
            "Table 2. Open-set identification by the HMM",
            ["Digit", "HMM"],
            ([digit, beside(rate, published)] for digit, rate, published in by_digit),
        ),
        _fusions(results),
        _clients(results),
        table(
            "Table 5. Identification over the sessions so far",
            ["Session", "HMM", "Fused"],
            ([str(n), *map(beside, rates, published)] for n, (*rates, published) in enumerate(by_session, 1)),
        ),
        _summary("Each form of cross match, fused", {", ".join(name): r for name, r in results.variants.items()}),
        _summary("Where the gain comes from", {"hmm": hmm, "fused": fused, **results.controls}),
        f"The paper claims that fusion cuts the error by {_CLAIM}%. Here the cut is "
        f"{reduction(hmm.verification, fused.verification):.0f}% in verification and "
        f"{reduction(hmm.identification, fused.identification):.0f}% in identification (negative is worse).",
    )


def _fusions(results: CrossmatchResults) -> Group:
    def row(index: int, kind: str) -> list[str]:
        return [kind, *(beside(results.fusions[kind, name].identification, _TABLE_3[name][index]) for name in FUSIONS)]

    title = "Table 3. Identification by each normalisation and fusion, mean of the digits (--json has each digit)"
    return table(title, ["", *FUSIONS], (row(index, kind) for index, kind in enumerate(NORMALISATIONS)))


def _clients(results: CrossmatchResults) -> Group:
    rates = np.array([results.hmm.by_client, results.fused.by_client]).T
    rows = [[name, *(f"{rate:.2f}" for rate in pair)] for name, pair in zip(results.speakers, rates, strict=True)]
    summaries = rates.min(axis=0), rates.max(axis=0), rates.mean(axis=0)
    for (name, published), pair in zip(_TABLE_4.items(), summaries, strict=True):
        rows.append([name, *map(beside, pair, published)])
    return table("Table 4. Verification", ["Client", "HMM", "Fused"], rows)


def _summary(title: str, systems: dict[str, Rates]) -> Group:
    rows = ([name, f"{rates.identification:.2f}", f"{rates.verification:.2f}"] for name, rates in systems.items())
    return table(title, ["", "Identification", "Verification"], rows)
