"""The C++ compiler, and the cache of what it built."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

from tqdm import tqdm

from esm_sim.compiler.errors import CompileError

# None of these changes what NaN and infinity do.
FLAGS = (
    "-std=c++17",
    "-O2",
    "-ftree-vectorize",
    "-fopenmp-simd",
    "-fno-math-errno",
    "-fno-trapping-math",
)
RUNTIME = (files(__package__) / "runtime.h").read_text("utf-8")


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CXX names {named[0]}, which was not found" if named else "none was found"
    raise CompileError(
        f"compiling needs a C++ compiler, and {missing}: install GCC or Clang (`apt install g++`, "
        "or `xcode-select --install`), or name one in CXX"
    )


def _run(command: list[str], progress: bool = False) -> subprocess.CompletedProcess[str]:
    with (
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
        tqdm(
            desc="Compiling the step", bar_format="{desc}: {elapsed}", disable=not progress
        ) as bar,
    ):
        while True:
            try:
                output = process.communicate(timeout=1)[0]
                return subprocess.CompletedProcess(command, process.returncode, output)
            except subprocess.TimeoutExpired:
                bar.refresh()


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "esm_sim"
    return Path(os.environ.get("ESM_CACHE") or usual)


def build(source: str) -> Path:
    """A shared library of `source`, for this processor.

    It is cached by the source, the compiler and the processor's features, so that machines can
    share a home folder. Its name also holds its checksum, since a damaged library would crash.
    """
    command = [*_compiler(), *FLAGS, "-march=native"]
    if (target := _run([*command, "-x", "c++", "-dM", "-E", "-"])).returncode:
        target = _run([*(command := command[:-1]), "-x", "c++", "-dM", "-E", "-"])
    macros = sorted(target.stdout.splitlines())
    key = hashlib.sha256(repr((source, command, macros)).encode()).hexdigest()[:32]

    def name_of(library: Path) -> str:
        return f"{key}-{hashlib.sha256(library.read_bytes()).hexdigest()[:16]}.so"

    folder = cache_folder()
    try:
        for library in folder.glob(f"{key}-*.so"):
            if library.name == name_of(library):
                return library
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            (path := Path(scratch, "step.cpp")).write_text(source, "utf-8")
            library = path.with_suffix(".so")
            result = _run(
                [*command, "-shared", "-fPIC", str(path), "-o", str(library)], progress=True
            )
            if result.returncode or not library.exists():
                lines = [line for line in result.stdout.splitlines() if "error" in line]
                cause = (lines or result.stdout.splitlines() or ["no message"])[0]
                raise CompileError(f"{command[0]} failed: {cause}")
            return library.replace(folder / name_of(library))
    except OSError as error:
        raise CompileError(f"cannot use the cache {folder} ({error}): set ESM_CACHE") from error
