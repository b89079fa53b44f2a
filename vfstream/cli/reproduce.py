"""`vfstream reproduce`: the two papers' experiments, run on the product's own code."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import JsonOption

app = typer.Typer()
papers = typer.Typer(help="Run a paper's experiment, and print its tables beside the published ones.")
app.add_typer(papers, name="reproduce")


@papers.command()
def cohort(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of ten utterances for each speaker, such as NTIMIT's test.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Sanderson and Paliwal: three features, three fusions (Tables I to III)."""
    from rich.console import Console

    from vfstream.papers import cohort_experiment, cohort_tables

    with Console(stderr=True).status("Training and scoring every speaker's mixtures"):
        results = cohort_experiment.run(folder)
    if as_json:
        print(json.dumps(cohort_tables.as_json(results)))
    else:
        Console(highlight=False).print(cohort_tables.as_tables(results))


@papers.command()
def crossmatch(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder for each speaker, of files named DIGIT_TAKE, like 7_03.wav.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Ariff et al.: digit HMMs fused with cross match (Tables 2 to 5)."""
    from rich.console import Console

    from vfstream.papers import crossmatch_experiment, crossmatch_tables

    with Console(stderr=True).status("Training and scoring every speaker's digit models"):
        results = crossmatch_experiment.run(folder)
    if as_json:
        print(json.dumps(crossmatch_tables.as_json(results)))
    else:
        Console(highlight=False).print(crossmatch_tables.as_tables(results))
