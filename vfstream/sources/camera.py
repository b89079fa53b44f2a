"""A program that writes an RTSP stream's audio to standard output as WAV chunks. It reads the URL from standard input.

It is a process of its own, so that a camera can neither hang the daemon nor crash it through FFmpeg. The URL holds a
password, so it is in no argument and no message. It imports nothing from the package, to stay small.
"""

import io
import sys
import wave

import av

_TIMEOUT_SECONDS = 10
_OPTIONS = {
    "rtsp_transport": "tcp",  # over UDP, a lost packet would be a silent gap in an answer
    "allowed_media_types": "video+audio",  # some cameras send nothing unless their video is asked for too
    "protocol_whitelist": "tcp,tls,rtp",
    "probesize": "32",  # the stream's description gives the format, so no audio needs to be held back for it
}
_CAUSES: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "it refuses the user name or the password",
    av.HTTPForbiddenError: "it does not let this user read the stream",
    av.HTTPNotFoundError: "it has no stream at this path",
    av.ExitError: f"it has not answered for {_TIMEOUT_SECONDS} s",
}


def _write(frame: av.AudioFrame) -> None:
    chunk, channels = io.BytesIO(), frame.layout.nb_channels
    with wave.open(chunk, "wb") as writer:
        writer.setparams((channels, 2, frame.rate, 0, "NONE", ""))
        writer.writeframes(bytes(frame.planes[0])[: 2 * channels * frame.samples])
    sys.stdout.buffer.write(chunk.getvalue())
    sys.stdout.buffer.flush()


def main() -> None:
    try:
        with av.open(sys.stdin.read(), "r", "rtsp", container_options=_OPTIONS, timeout=_TIMEOUT_SECONDS) as container:
            if not container.streams.audio:
                sys.exit("its stream has no audio; switch that on in the camera's settings")
            to_16_bits = av.AudioResampler("s16")
            for frame in container.decode(audio=0):
                for converted in to_16_bits.resample(frame):
                    _write(converted)
    except av.FFmpegError as error:
        sys.exit(_CAUSES.get(type(error), error.strerror))
    except Exception as error:  # a traceback could show the URL
        sys.exit(f"its stream cannot be decoded ({type(error).__name__})")


if __name__ == "__main__":
    main()
