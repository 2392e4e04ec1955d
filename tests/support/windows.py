"""Windows's rules for open files, enforced on this process under Linux."""

import errno
import os
from pathlib import Path


def mapped_files():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line}


def is_in_use(path):
    """Whether this process has that file, or one in that folder, open or mapped."""
    used = {*map(os.path.realpath, Path("/proc/self/fd").iterdir()), *mapped_files()}
    inside = f"{os.path.realpath(path)}/"
    return any(f"{each}/".startswith(inside) for each in used if not each.endswith("/lock"))


def refuse(path):
    raise PermissionError(errno.EACCES, "the file is in use", str(path))


def follow_windows_rules(monkeypatch):
    unlink, replace, truncate = os.unlink, os.replace, os.truncate

    def remove(path, *, dir_fd=None):
        whole = path if dir_fd is None else f"/proc/self/fd/{dir_fd}/{path}"
        if not Path(whole).is_symlink() and is_in_use(whole):
            refuse(path)
        unlink(path, dir_fd=dir_fd)

    def move(source, target):
        if is_in_use(source) or is_in_use(target) or Path(target).is_dir():
            refuse(source)
        replace(source, target)

    def cut(descriptor, length):
        path = os.path.realpath(f"/proc/self/fd/{descriptor}")
        if path in mapped_files():
            refuse(path)
        truncate(descriptor, length)

    for name, rule in {"unlink": remove, "rename": move, "replace": move, "truncate": cut}.items():
        monkeypatch.setattr(os, name, rule)
    monkeypatch.setattr(os, "symlink", lambda target, link, *_, **__: refuse(link))
    monkeypatch.setattr("paec_control.store.staging.exchange", lambda first, second: False)
    monkeypatch.setattr("paec_control.store.index_files._CAN_MAP", False)
