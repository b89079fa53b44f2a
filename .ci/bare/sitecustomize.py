"""Hides what a short PATH does not: PortAudio, and programs in other folders. Python imports this when it starts."""

import ctypes.util
import os
import shutil

_find_library, _which = ctypes.util.find_library, shutil.which

ctypes.util.find_library = lambda name: None if "portaudio" in name else _find_library(name)
shutil.which = lambda cmd, mode=os.F_OK | os.X_OK, path=None: _which(cmd, mode)
