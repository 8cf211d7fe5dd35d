"""What a long-lived process needs of its memory, and onnxruntime does not see to."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from clozeguard.forks import ForkSafeLock

_MAPS, _MAP_FIXED, _MFD_CLOEXEC = Path("/proc/self/maps"), 0x10, 1
# Or one load could take the mappings that another is about to drop for its own.
_ONE_LOAD_AT_A_TIME = ForkSafeLock()

Copies = dict[object, BinaryIO]
"""So that graphs which share weights share the copy. A mapping outlives its closing."""


class _Mapping(NamedTuple):
    address: int
    size: int
    offset: int
    path: str


@contextmanager
def detached_from(folder: Path, copies: Copies) -> Iterator[None]:
    """Swap what the block maps of a folder's files for copies in memory.

    onnxruntime leaves the embeddings mapped from their file, so whoever wrote over that would kill
    the process. To hand it all the weights in memory would double the peak.
    """
    if not _MAPS.exists():
        yield
        return
    paths = {os.path.realpath(path) for path in folder.iterdir()}
    with _ONE_LOAD_AT_A_TIME:
        before = _mappings(paths)
        yield
        for mapping in _mappings(paths) - before:
            _detach(mapping, _copy_of(mapping, copies))


def never_free(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def give_back_freed_memory() -> None:
    """glibc keeps it otherwise, so that each reload of a bundle would add to the last."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _mappings(paths: set[str]) -> set[_Mapping]:
    found = set()
    for line in os.fsdecode(_MAPS.read_bytes()).splitlines():
        addresses, _, offset, _, _, *path = line.split(maxsplit=5)
        if path and path[0] in paths:
            start, end = (int(each, 16) for each in addresses.split("-"))
            found.add(_Mapping(start, end - start, int(offset, 16), path[0]))
    return found


def _detach(mapping: _Mapping, copy: BinaryIO) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(
        ctypes.c_void_p(mapping.address),
        ctypes.c_size_t(mapping.size),
        mmap.PROT_READ | mmap.PROT_WRITE,
        mmap.MAP_PRIVATE | _MAP_FIXED,
        copy.fileno(),
        ctypes.c_long(0),
    )
    if address != mapping.address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _file_in_memory() -> int:
    """Conda builds Python for so old a C library that it has no `os.memfd_create`."""
    libc = ctypes.CDLL(None, use_errno=True)
    if (descriptor := int(libc.memfd_create(b"clozeguard weights", _MFD_CLOEXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _copy_of(mapping: _Mapping, copies: Copies) -> BinaryIO:
    _, size, offset, path = mapping
    if (key := (path, offset, size)) not in copies:
        copies[key] = copy = os.fdopen(_file_in_memory(), "rb+", 0)
        with Path(path).open("rb") as file:
            end = offset + size
            while sent := os.sendfile(copy.fileno(), file.fileno(), offset, end - offset):
                offset += sent
        copy.truncate(size)
    return copies[key]
