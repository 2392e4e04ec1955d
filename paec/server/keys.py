"""The API keys, by the origin that the memory records for the changes that each one makes."""

import os
import tomllib
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.lines import read_lines

KEY_VARIABLE = "PAEC_API_KEY"
UNNAMED = "server"
"""The origin of a change that was made with the unnamed key, or on a server without keys."""


def read_keys(unnamed: str | None, file: Path | None) -> dict[str, str]:
    """`unnamed` is --api-key, which overrides the variable, and `file` is --api-keys."""
    keys = {}
    if (key := os.environ.get(KEY_VARIABLE) if unnamed is None else unnamed) is not None:
        if not key.strip():  # as a script's unset variable would give
            raise PaecError(
                f"the API key is empty; give one, or neither --api-key nor {KEY_VARIABLE}"
            )
        keys[UNNAMED] = key.strip()
    for name, key in _named_keys(file).items() if file else ():
        if key in keys.values():
            raise PaecError(f"{file}: the key of {name!r} is given twice, so it would name nobody")
        keys[f"key:{name}"] = key
    return keys


def _named_keys(file: Path) -> dict[str, str]:
    """No message quotes a line, which could be a key."""
    expected = 'expected lines such as anna = "KEY"'
    try:
        table = tomllib.loads("\n".join(read_lines(file)))
    except tomllib.TOMLDecodeError as error:
        raise PaecError(f"{file}: {expected}: {error}") from error
    if not table:
        raise PaecError(f"{file} holds no key; {expected}")
    for name, key in table.items():
        if not (isinstance(key, str) and key.strip() and name.strip() and name.isprintable()):
            raise PaecError(f"{file}: {expected}, which {name!r} is not; quote a name with a dot")
    return {name: key.strip() for name, key in table.items()}
