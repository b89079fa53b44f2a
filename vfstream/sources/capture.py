"""A program that writes one microphone to standard output as WAV chunks: capture.py RATE CHANNELS [DEVICE].

It is a process of its own because PortAudio lists devices only when it starts, restarting it closes every other
microphone, and it can hang on one that is unplugged. It imports nothing from the package, to stay small.
"""

import io
import sys
import wave
from typing import Any

CHUNKS_PER_SECOND = 25


def _open(sounddevice: Any, device: str | None, rate: int, channels: int) -> Any:
    """In the wanted format if the device offers it, else in its own."""
    found = sounddevice.query_devices(device, "input")
    options = {"device": found["index"], "dtype": "int16", "latency": 0.5}
    try:
        return sounddevice.RawInputStream(rate, rate // CHUNKS_PER_SECOND, channels=channels, **options)
    except sounddevice.PortAudioError:
        rate, channels = int(found["default_samplerate"]), min(2, found["max_input_channels"])
        return sounddevice.RawInputStream(rate, rate // CHUNKS_PER_SECOND, channels=channels, **options)


def _copy(stream: Any) -> None:
    while True:
        data, overflowed = stream.read(stream.blocksize)
        if overflowed:
            sys.exit("input overflow: some audio was lost")
        chunk = io.BytesIO()
        with wave.open(chunk, "wb") as writer:
            writer.setparams((stream.channels, 2, round(stream.samplerate), 0, "NONE", ""))
            writer.writeframes(data)
        sys.stdout.buffer.write(chunk.getvalue())
        sys.stdout.buffer.flush()


def main(rate: str, channels: str, device: str | None = None) -> None:
    try:
        import sounddevice
    except OSError as error:
        sys.exit(f"{error}; install PortAudio (libportaudio2 on Debian)")
    try:
        with _open(sounddevice, device, int(rate), int(channels)) as stream:
            _copy(stream)
    except (ValueError, sounddevice.PortAudioError) as error:
        cause = "there is no default input" if "device -1" in str(error) else " ".join(str(error).split())
        sys.exit(f"{cause}; `vfstream devices` lists the microphones")


if __name__ == "__main__":
    main(*sys.argv[1:])
