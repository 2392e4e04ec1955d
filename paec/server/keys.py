"""The API keys, each with its scopes and the origin that the memory records for its changes."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from paec_control.errors import PaecError
from paec_control.formats.lines import read_lines

KEY_VARIABLE = "PAEC_API_KEY"
Scope = Literal["translate", "read", "write", "metrics"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
_EXPECTED = 'expected lines such as anna = "KEY" or ci = { key = "KEY", scopes = ["translate"] }'


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    origin: str = "server"
    """The default is that of the unnamed key, and of a server without keys."""
    scopes: tuple[Scope, ...] = SCOPES


def read_keys(unnamed: str | None, file: Path | None) -> list[Key]:
    """`unnamed` is --api-key, which overrides the variable, and `file` is --api-keys."""
    keys = []
    if (secret := os.environ.get(KEY_VARIABLE) if unnamed is None else unnamed) is not None:
        if not secret.strip():  # as a script's unset variable would give
            raise PaecError(
                f"the API key is empty; give one, or neither --api-key nor {KEY_VARIABLE}"
            )
        keys.append(Key(secret.strip()))
    if file is None:
        return keys
    for name, entry in _table(file).items():
        key = _named_key(file, name, entry)
        if any(key.secret == other.secret for other in keys):
            raise PaecError(f"{file}: the key of {name!r} is given twice, so it would name nobody")
        keys.append(key)
    return keys


def _table(file: Path) -> dict[str, object]:
    try:
        table = tomllib.loads("\n".join(read_lines(file)))
    except tomllib.TOMLDecodeError as error:
        raise PaecError(f"{file}: {_EXPECTED}: {error}") from error
    if not table:
        raise PaecError(f"{file} holds no key; {_EXPECTED}")
    return table


def _named_key(file: Path, name: str, entry: object) -> Key:
    """No message quotes a value, which could be a key."""
    secret, scopes = entry, list(SCOPES)
    # A table needs both, or a misspelt "scopes" would give the key all of them.
    if isinstance(entry, dict) and entry.keys() == {"key", "scopes"}:
        secret, scopes = entry["key"], entry["scopes"]
    if not (isinstance(secret, str) and secret.strip() and name.strip() and name.isprintable()):
        raise PaecError(f"{file}: {_EXPECTED}, which {name!r} is not; quote a name with a dot")
    if not (isinstance(scopes, list) and scopes and all(scope in SCOPES for scope in scopes)):
        raise PaecError(
            f"{file}: the scopes of {name!r} must be a list of one or more of {', '.join(SCOPES)}"
        )
    return Key(secret.strip(), f"key:{name}", tuple(scopes))
