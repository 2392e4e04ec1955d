"""A compiled step as a folder of C++ that needs neither Python nor this project."""

import hashlib
import json
import re
import sys
import zlib
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template

from esm_sim import storage
from esm_sim.compiler import toolchain
from esm_sim.compiler.program import Port, c_type
from esm_sim.correction.agreement import TOLERANCE
from esm_sim.correction.compiled import CompiledEngine
from esm_sim.correction.engine import Engine
from esm_sim.correction.step import UNLIMITED

VERSION = 1
_INPUTS = ("observation", "context", "least", "most", "state", "carry")
# A run of characters that cannot stand in a C identifier.
_NOT_A_WORD = re.compile(r"[^0-9A-Za-z]+")


def _identifiers(names: list[str]) -> dict[str, str]:
    """A user's keys may hold anything, and two may differ only in what is dropped."""
    found: dict[str, str] = {}
    for name in names:
        found[name] = _NOT_A_WORD.sub("_", name)
        while list(found.values()).count(found[name]) > 1:
            found[name] += "2"
    return found


def _filled(name: str, **values: object) -> bytes:
    template = (files(__package__) / "templates" / name).read_text("utf-8")
    return Template(template).substitute(values).encode()


def _declaration(name: str, port: Port) -> str:
    return f"  alignas(64) {c_type(port.dtype)} {name}{''.join(f'[{n}]' for n in port.shape)};"


def _contents(engine: CompiledEngine) -> dict[str, bytes]:
    program, step = engine.program, engine.step
    ports = {name: port for name, port in program.ports.items() if engine.ports[name].size}
    names = _identifiers(list(ports))
    given = [name for name in ports if name.partition(".")[0] in _INPUTS]
    expected = [name for name in ports if name.partition(".")[0] in ("output", "state")]
    vectors = b"".join(
        values[name].astype(engine.ports[name].dtype).tobytes()
        for before, after in engine.vectors
        for values, order in ((before, given), (after, expected))
        for name in order
    )

    def visits(order: list[str]) -> str:
        return " ".join(f"VISIT({names[name]})" for name in order)

    contents = {
        "esm_step.h": _filled(
            "esm_step.h",
            fields="\n".join(_declaration(names[name], port) for name, port in ports.items()),
            memory=program.memory_size,
            two_calls=int(not hasattr(step.model, "aim")),
            given=visits(given),
            expected=visits(expected),
            vectors=len(engine.vectors),
            tolerance=TOLERANCE,
        ),
        "esm_step.cpp": _filled(
            "esm_step.cpp",
            program=toolchain.RUNTIME + program.source.replace('extern "C" void', "static void"),
            weights=len(program.constants),
            checksum=zlib.crc32(program.constants),
            unlimited=UNLIMITED,
        ),
        "example.cpp": _filled("example.cpp", flags=" ".join(toolchain.FLAGS)),
        "weights.bin": program.constants,
        "vectors.bin": vectors,
    }
    manifest = {
        "format": "package",
        "version": VERSION,
        "batch_size": len(engine.ports["output"]),
        "byte_order": sys.byteorder,
        "settings": asdict(step.settings),
        "weights_sha256": hashlib.sha256(program.constants).hexdigest(),
        "arrays": {
            name: {
                "field": names[name],
                "dtype": str(engine.ports[name].dtype),
                "shape": port.shape,
                "offset": port.offset,
            }
            for name, port in ports.items()
        },
        "state": [name for name in given if name.startswith(("state", "carry"))],
        "vectors": {
            "count": len(engine.vectors),
            "given": given,
            "expected": expected,
            "tolerance": TOLERANCE,
        },
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
    }
    return contents | {"manifest.json": (json.dumps(manifest, indent=1) + "\n").encode()}


def write_package(engine: Engine, folder: Path, overwrite: bool) -> None:
    if not isinstance(engine, CompiledEngine):
        raise ValueError("only a stream made with compile=True can be exported")
    storage.require_folder(folder)
    contents = _contents(engine)
    for name, data in contents.items():
        if not overwrite and (path := folder / name).exists() and path.read_bytes() != data:
            raise ValueError(
                f"{path} exists, from another repair or edited: choose another folder, or "
                "pass --overwrite (in Python, overwrite=True)"
            )
    storage.write_files(folder, contents)
