"""The speaker model of the tests and benchmarks."""

from corpus import SHARED
from vfstream.models.hub import fetched_path

MODEL = fetched_path() if fetched_path().is_file() else SHARED / "models" / "campplus-zh-en.onnx"
