"""Importing FAISS so that it can run beside PyTorch.

On macOS the wheels of the two each bring an OpenMP runtime. The second to start aborts the process,
and if that is overruled, their threads crash it. So there FAISS gets no threads of its own.
"""

import importlib.util
import os
from pathlib import Path
from types import ModuleType
from unittest import mock


def has_own_libomp() -> bool:
    found = importlib.util.find_spec("faiss")
    return bool(
        found and Path(found.origin or "").with_name(".dylibs").joinpath("libomp.dylib").exists()
    )


def import_single_threaded() -> ModuleType:
    """`omp_set_num_threads` would hold for the calling thread alone, and the server has others."""
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        library = importlib.import_module("faiss")
        library.omp_get_max_threads()  # which starts the runtime, and makes it read the variable
    return library


faiss = import_single_threaded() if has_own_libomp() else importlib.import_module("faiss")
