"""Makes, checks and scores the evaluation corpus, apart from the product. docs/measurements/corpus.md describes it."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("VFSTREAM_SHARED") or Path(__file__).parents[2] / "shared")
"""Where CI keeps the clips and its own copy of the speaker model."""

_OWN_CLIPS = Path(__file__).with_name("clips")
CLIPS = Path(os.environ.get("VFSTREAM_CLIPS") or (_OWN_CLIPS if _OWN_CLIPS.is_dir() else SHARED / "corpus" / "clips"))
