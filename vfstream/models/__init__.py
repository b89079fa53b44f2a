"""The shipped model files, the model hub, ONNX Runtime, and the 8-bit rewrite of CAM++."""

import os

# onnxruntime's wheels otherwise make a device id and upload events to Microsoft. It reads this when first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
