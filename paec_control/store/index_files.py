"""An index as one memory-mapped file: FAISS's own bytes, its inverted lists, and JSON.

FAISS maps a graph by itself, but reads fast-scan lists into memory. So those are written apart,
the way its on-disk lists lie: for each list the codes and then the ids, padded to whole blocks.
"""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from paec_control.files import replacing
from paec_control.store.approximate import FaissIndex
from paec_control.store.faiss_library import faiss

FORMAT_VERSION = 2
SETTINGS = ("layout", "trained_on", "rows", "effort", "surplus", "recall")
UNREADABLE = (OSError, ValueError, KeyError, TypeError, RuntimeError)
_ALIGNMENT = 4096
_LENGTH_BYTES = 8
_CAN_MAP = hasattr(faiss, "OnDiskInvertedLists")  # Windows lacks it


def write(path: Path, index: FaissIndex, signature: int | None) -> None:
    ivf = _ivf_of(index.faiss_index)
    head = (
        _without_lists(index.faiss_index, ivf) if ivf else faiss.serialize_index(index.faiss_index)
    )
    facts = {"format_version": FORMAT_VERSION, "signature": signature}
    facts |= {"head": len(head), "head_crc32": zlib.crc32(head.data)}
    facts |= {name: getattr(index, name) for name in SETTINGS}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        file.write(head.data)
        file.write(bytes(_lists_start(len(head)) - len(head)))
        sizes, crc32 = [ivf.invlists.list_size(n) for n in range(ivf.nlist)] if ivf else [], 0
        for number, size, capacity, _ in _places(ivf, sizes, 0):
            codes, ids = _list_of(ivf, number, size, capacity)
            data = codes.tobytes() + np.pad(ids, (0, capacity - size)).tobytes()
            file.write(data)
            crc32 = zlib.crc32(data, crc32)
        trailer = json.dumps({**facts, "lists": sizes, "lists_crc32": crc32}).encode()
        file.write(trailer + len(trailer).to_bytes(_LENGTH_BYTES, "little"))


def facts_of(file: BinaryIO) -> dict[str, Any]:
    end = file.seek(-_LENGTH_BYTES, 2)
    length = int.from_bytes(file.read(), "little")
    start = file.seek(max(end - length, 0))
    facts = json.loads(file.read(end - start))
    if facts["format_version"] != FORMAT_VERSION:
        raise ValueError("another format")
    return {**facts, "end": start}


def read(file: BinaryIO, facts: dict[str, Any], mapped: bool = True) -> FaissIndex:
    """Only one that is not `mapped` can be extended, and only that is checked to its last byte."""
    content, start = np.memmap(file, np.uint8, "r"), _lists_start(facts["head"])
    head, lists = content[: facts["head"]], content[start : facts["end"]]
    mapped, name = mapped and _CAN_MAP, f"/dev/fd/{file.fileno()}"  # the path may be replaced
    if zlib.crc32(head.data) != facts["head_crc32"]:  # FAISS can crash on a damaged file
        raise ValueError("it fails its checksum")
    if not mapped and zlib.crc32(lists.data) != facts["lists_crc32"]:
        raise ValueError("it fails its checksum")
    if mapped and not facts["lists"]:
        index = faiss.read_index(name, faiss.IO_FLAG_MMAP_IFC)
    else:
        index = faiss.deserialize_index(np.asarray(head))
    if ivf := _ivf_of(index):
        places = list(_places(ivf, facts["lists"], start))
        if start + sum(place[2] for place in places) * (ivf.code_size + 8) != facts["end"]:
            raise ValueError("it is cut short")
        if mapped:
            _map_lists(ivf, name, places, facts["end"])
        else:
            _copy_lists(ivf, content, places)
    return FaissIndex(index, *(facts[setting] for setting in SETTINGS))


def _ivf_of(index: Any) -> Any:
    ivf = faiss.try_extract_index_ivf(index)
    return ivf and faiss.downcast_index(ivf)


def _lists_start(head: int) -> int:
    return -(-head // _ALIGNMENT) * _ALIGNMENT


def _places(ivf: Any, sizes: list[int], offset: int) -> Iterator[tuple[int, int, int, int]]:
    """Each list's number, size, capacity and offset."""
    for number, size in enumerate(sizes):
        capacity = -(-size // ivf.bbs) * ivf.bbs
        yield number, size, capacity, offset
        offset += capacity * (ivf.code_size + 8)


def _list_of(ivf: Any, number: int, size: int, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of a list's codes and ids, where FAISS keeps them."""
    if not size:
        return np.empty(0, np.uint8), np.empty(0, np.int64)
    codes = faiss.rev_swig_ptr(ivf.invlists.get_codes(number), capacity * ivf.code_size)
    return codes, faiss.rev_swig_ptr(ivf.invlists.get_ids(number), size)


def _without_lists(index: Any, ivf: Any) -> np.ndarray:
    lists, empty = (
        ivf.invlists,
        faiss.BlockInvertedLists(ivf.nlist, ivf.bbs, ivf.bbs * ivf.code_size),
    )
    ivf.own_invlists = False
    ivf.replace_invlists(empty, False)
    try:
        return faiss.serialize_index(index)
    finally:
        ivf.replace_invlists(lists, True)


def _map_lists(ivf: Any, name: str, places: list[tuple[int, int, int, int]], end: int) -> None:
    lists = faiss.OnDiskInvertedLists()
    lists.nlist, lists.code_size = ivf.nlist, ivf.code_size
    for _, *place in places:
        one = faiss.OnDiskOneList()
        one.size, one.capacity, one.offset = place
        lists.lists.push_back(one)
    lists.filename, lists.totsize, lists.read_only = name, end, True
    lists.prefetch_nthread = 0  # starting threads for each search takes ten times the search
    lists.do_mmap()
    lists.this.disown()
    ivf.replace_invlists(lists, True)


def _copy_lists(ivf: Any, content: np.ndarray, places: list[tuple[int, int, int, int]]) -> None:
    for number, size, capacity, offset in places:
        ivf.invlists.resize(number, size)
        codes, ids = _list_of(ivf, number, size, capacity)
        codes[:] = content[offset : (middle := offset + len(codes))]
        ids[:] = content[middle : middle + ids.nbytes].view(np.int64)
