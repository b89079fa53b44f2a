"""`vfstream watch`, in real time, with a null sink of PulseAudio for its microphone."""
# mypy: disable-error-code="no-untyped-call, import-untyped"

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import psutil

from benchmarks.corpus import PADDING, vfstream
from benchmarks.speed.bench import FREE_SPEECH, Bench, cpu_seconds
from benchmarks.speed.tables import Comparison, Timing
from benchmarks.speed.visitors import pcm
from tests.servers import wait_until
from vfstream.audio.units import RATE

_WARM_UP_SECONDS = 4


def watch(bench: Bench) -> Iterator[Comparison | Timing]:
    site, sizes = bench.site(FREE_SPEECH), {}
    speech = np.concatenate([one.samples[PADDING:-PADDING] for one in bench.genuine(FREE_SPEECH, site.names[:1], 20)])
    (home := bench.scratch / "desktop").mkdir()
    socket = home / "pulse"
    (home / ".asoundrc").write_text(
        f'pcm.roommic {{ type pulse; server "unix:{socket}"; device "room.monitor"; hint.show on }}'
    )
    server = ["pulseaudio", "-n", "--exit-idle-time=-1", "--log-level=error"]
    server += ["-L", f"module-native-protocol-unix auth-anonymous=1 socket={socket}"]
    server += ["-L", "module-null-sink sink_name=room rate=48000 norewinds=1"]
    options = ["--device", "roommic", "--store", site.store, "--model", bench.corpus.model]
    with ExitStack() as stack:

        def start(command: list[str]) -> psutil.Popen:
            # The cache folder stays where it is, since it holds the 8-bit network.
            environment = {"XDG_CACHE_HOME": os.path.expanduser("~/.cache"), **os.environ, "HOME": str(home)}  # noqa: PTH111
            process = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        def play(seconds: int) -> None:
            command = ["pacat", "-s", f"unix:{socket}", "-d", "room", f"--rate={RATE}", "--channels=1"]
            subprocess.run([*command, "--latency-msec=100"], input=pcm(np.resize(speech, seconds * RATE)), check=True)

        start(server)
        wait_until(socket.exists)
        watcher = start(vfstream("watch", site.names[0], *options))
        watcher.stderr.readline()
        play(_WARM_UP_SECONDS)
        for seconds in bench.sizes(10, 5):
            before = sum(watcher.cpu_times()[:2])
            play(seconds)
            sizes[f"{seconds} s of speech"] = cost = sum(watcher.cpu_times()[:2]) - before
        watcher.terminate()
        if "verified" not in (printed := watcher.stdout.read()):
            raise RuntimeError(f"the owner was not verified: {printed}")
    theirs = np.mean([cpu_seconds(bench.peer.embed, speech[: 4 * RATE]) / 4 for _ in range(10)])
    yield Comparison("Background CPU: `watch` on a microphone", cost / seconds, float(theirs))
    yield Timing("`watch`, CPU", sizes)
