"""Measures CPU, delay and memory beside sherpa-onnx, one thread each, for docs/measurements/speed.md.

python -m benchmarks.speed build/protocols --write docs/measurements/speed.md
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import peer
from benchmarks.corpus import Corpus
from benchmarks.speed import audio, commands, console, daemon, desktop, engine, members
from benchmarks.speed.bench import Bench
from benchmarks.speed.tables import Row, render

PARTS: dict[str, Callable[[Bench], Iterable[Row]]] = {
    "engine": engine.attempts,
    "daemon": daemon.lone,
    "listening": engine.listening,
    "silence": engine.silence,
    "help": commands.start_up,
    "load": daemon.load,
    "crowd": engine.crowd,
    "enroll": commands.enrolment,
    "verify": commands.verification,
    "identify": engine.identification,
    "background": engine.background,
    "eval": commands.evaluation,
    "train": commands.training,
    "log": commands.audit_log,
    "rebuild": commands.rebuilding,
    "upgrade": daemon.upgrade,
    "rights": console.claims,
    "console": console.pages,
    "import": members.table,
    "fallback": members.second_credential,
    "watch": desktop.watch,
    "files": audio.files,
    "rtsp": audio.cameras,
    "wyoming": audio.wyoming,
}
USUAL = [name for name in PARTS if name != "train"]  # That one takes longer than all the others together.


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    processor = named[1] if named else platform.machine()
    software = f"Python {platform.python_version()}, onnxruntime {version('onnxruntime')} and {peer.NAME}"
    return f"Measured on {os.cpu_count()} cores of an {processor}, with {software}."


def write(page: Path, parts: dict[str, str]) -> None:
    """Replaces what stands between <!-- name --> and <!-- /name -->."""
    text = page.read_text()
    for name, content in parts.items():
        before, opening, rest = text.partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        if not closing:
            sys.exit(f"{page} has no place marked for {name}")
        text = f"{before}{opening}\n{content}\n\n{closing}{after}"
    page.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=USUAL, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="small sizes and few repeats: rough figures")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also put the tables into this page")
    options = parser.parse_args()
    if options.write and (options.quick or options.only is not USUAL):
        parser.error("--write needs a full run")
    corpus, rows, failed = Corpus.from_options(options), list[Row](), []
    for name in [name for name in os.environ if name.startswith("VFSTREAM_")]:
        del os.environ[name]
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vfstream-speed-")))
        bench = Bench(corpus, scratch, stack, quick=options.quick)
        for name in filter(options.only.__contains__, PARTS):
            start = time.perf_counter()
            try:
                for row in PARTS[name](bench):
                    rows.append(row)
                    print("  ", *row.cells(), file=sys.stderr)
            except Exception:  # Minutes of other measurements are still worth having.
                traceback.print_exc()
                failed.append(name)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    parts = {"machine": machine(), **render(rows, bench.costs)}
    print(*parts.values(), sep="\n\n")
    if options.write:
        write(options.write, parts)
    if failed:
        sys.exit(f"these parts failed, and their rows are missing: {', '.join(failed)}")


if __name__ == "__main__":
    main()
