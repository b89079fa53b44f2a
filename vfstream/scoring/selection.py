"""The two papers' systems, selectable in place of the default."""

from collections.abc import Callable

from vfstream.audio.features import FEATURES
from vfstream.audio.units import Arrays
from vfstream.errors import VfstreamError
from vfstream.scoring import cohort, crossmatch
from vfstream.scoring.cohort import CohortCalibration, CohortSystem
from vfstream.scoring.crossmatch_door import CrossmatchSystem
from vfstream.scoring.system import System


def build(spec: str, load: Callable[[str], Arrays]) -> System:
    """The system that `--system` names. `load` gives the shipped arrays of "cohort" or "crossmatch"."""
    match spec.lower().split(":"):
        case ["cohort"]:
            return build("cohort:joint", load)
        case ["cohort", fusion] if fusion in cohort.FUSIONS:
            return build(f"cohort:{fusion}:{'+'.join(FEATURES)}", load)
        case ["cohort", fusion, features]:
            for recipe in cohort.RECIPES:
                # Every fusion of one feature is that feature alone.
                fusions = ("single", *cohort.FUSIONS) if recipe.fusion == "single" else (recipe.fusion,)
                if fusion in fusions and sorted(features.split("+")) == sorted(recipe.features.split("+")):
                    return CohortSystem.of(CohortCalibration.from_arrays(recipe, load("cohort")))
        case ["crossmatch"]:
            return CrossmatchSystem.from_arrays(*crossmatch.BEST, load("crossmatch"))
        case ["crossmatch", kind, fusion] if kind in crossmatch.NORMALISATIONS and fusion in crossmatch.FUSIONS:
            return CrossmatchSystem.from_arrays(kind, fusion, load("crossmatch"))
    raise VfstreamError(
        f"there is no system {spec!r}. The choices are:\n"
        "  fused\n"
        f"  cohort[:FUSION[:FEATURES]]  FUSION: {', '.join(cohort.FUSIONS)}; "
        f"FEATURES: any of {', '.join(FEATURES)}, joined by +\n"
        f"  crossmatch[:NORM:FUSION]    NORM: {', '.join(crossmatch.NORMALISATIONS)}; "
        f"FUSION: {', '.join(crossmatch.FUSIONS)}"
    )
