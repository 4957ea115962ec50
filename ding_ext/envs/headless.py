"""MuJoCo's pictures on a machine without a display."""

import contextlib
import ctypes.util
import importlib
import os
import sys


def prepare_mujoco_renderer() -> None:
    """Picks EGL where there is no display, unless MUJOCO_GL is set. Call it before the first picture."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl" if ctypes.util.find_library("EGL") else "disable")
    if os.environ.get("MUJOCO_GL") != "disable":
        # triton and Mesa each bring an LLVM, and loading triton second, as torch.optim does, is a segfault.
        with contextlib.suppress(ImportError):
            importlib.import_module("triton")
