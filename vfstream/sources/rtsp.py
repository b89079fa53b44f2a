"""The audio of a doorbell or a camera, over RTSP."""

import sys
from pathlib import Path

from vfstream.config.rtsp import url_with_password
from vfstream.sources.pipe import ReopeningSource, output_of, wav_chunks

_NAME = "the camera"


class RtspSource(ReopeningSource):
    async def read(self) -> None:
        url = url_with_password(self.audio.url or "", self.audio.password_file)
        program = [sys.executable, "-P", str(Path(__file__).with_name("camera.py"))]
        async with output_of(program, _NAME, secret=url) as output:
            async for chunk in wav_chunks(output, _NAME, self.audio.gap_seconds):
                self.feed(chunk)
