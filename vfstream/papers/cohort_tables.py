"""Sanderson and Paliwal's Tables I to III, with measured figures beside theirs."""

from collections.abc import Callable, Mapping
from typing import Any

from rich.console import Group

from vfstream.audio.features import FEATURES
from vfstream.papers.cohort_experiment import CohortResults, Outcome
from vfstream.papers.tables import beside, reduction, table
from vfstream.scoring.cohort import COMBINATIONS, FUSIONS, Recipe

# Published on NTIMIT, in %.
_TABLE_I = {"mfcc": (9.61, 10.42, 20.03), "macv": (16.03, 18.15, 34.18), "cms": (11.38, 13.10, 24.48)}
_TABLE_II = {
    "mfcc+macv": (19.67, 18.84, 16.92),
    "mfcc+cms": (18.64, 20.12, 20.00),
    "cms+macv": (22.82, 22.91, 20.10),
    "mfcc+macv+cms": (22.25, 19.57, 17.03),
}
_PUBLISHED = {Recipe("single", feature): total for feature, (_, _, total) in _TABLE_I.items()} | {
    Recipe(fusion, features): total
    for features, totals in _TABLE_II.items()
    for fusion, total in zip(FUSIONS, totals, strict=True)
}


def as_json(results: CohortResults) -> dict[str, Any]:
    def nested(outcomes: Mapping[Recipe, Outcome], value: Callable[[Outcome], object]) -> dict[str, dict[str, object]]:
        tree: dict[str, dict[str, object]] = {}
        for recipe, outcome in outcomes.items():
            tree.setdefault(recipe.fusion, {})[recipe.features] = value(outcome)
        return tree

    return {
        "te": nested(results.outcomes, lambda outcome: round(outcome.total, 2)),
        "fa": nested(results.outcomes, lambda outcome: round(outcome.false_accepts, 2)),
        "fr": nested(results.outcomes, lambda outcome: round(outcome.false_rejects, 2)),
        "weights": nested(results.outcomes, lambda outcome: [round(weight, 3) for weight in outcome.weights]),
        "te_whole_utterance_mean": nested(results.whole_mean, lambda outcome: round(outcome.total, 2)),
        "speakers": results.speakers,
        "true_claims": results.true_claims,
        "impostor_claims": results.impostor_claims,
    }


def as_tables(results: CohortResults) -> Group:
    totals = {recipe: outcome.total for recipe, outcome in results.outcomes.items()}

    def single(feature: str) -> list[str]:
        outcome = results.outcomes[Recipe("single", feature)]
        return [feature, *map(beside, (outcome.false_accepts, outcome.false_rejects, outcome.total), _TABLE_I[feature])]

    def fused(title: str, cell: Callable[[Mapping[Recipe, float], Recipe], float]) -> Group:
        rows = []
        for features in COMBINATIONS:
            recipes = [Recipe(fusion, features) for fusion in FUSIONS]
            rows.append([features, *(beside(cell(totals, recipe), cell(_PUBLISHED, recipe)) for recipe in recipes)])
        return table(title, ["Features", *FUSIONS], rows)

    return Group(
        f"{results.speakers} speakers, {results.true_claims} true claims and {results.impostor_claims} impostor claims."
        "\nErrors in %, with the paper's figures for NTIMIT in brackets.\n",
        table("Table I. Single features", ["Feature", "FA", "FR", "TE"], map(single, FEATURES)),
        fused("Table II. Total error of each fusion", lambda figures, recipe: figures[recipe]),
        fused("Table III. Fall in total error from the best single feature (negative is worse)", _gain),
        table(
            "Total error with the streaming mean in CMS, and with the whole utterance's",
            ["System", "Streaming", "Whole utterance", "Cost"],
            (
                [recipe.name, f"{totals[recipe]:.2f}", f"{whole.total:.2f}", f"{totals[recipe] - whole.total:+.2f}"]
                for recipe, whole in results.whole_mean.items()
            ),
        ),
    )


def _gain(totals: Mapping[Recipe, float], recipe: Recipe) -> float:
    return reduction(min(totals[Recipe("single", name)] for name in recipe.features.split("+")), totals[recipe])
