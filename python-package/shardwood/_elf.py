"""Reads the symbols of a loaded shared library from its file, the hidden ones included."""

import ctypes
import hashlib
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

# The layouts and constants of 64-bit ELF, from <elf.h>.
_FILE_HEADER = struct.Struct("=32xQQ8xH2xH2x")
_PROGRAM_HEADER = struct.Struct("=IIQQ8xQ16x")
_SECTION_HEADER = struct.Struct("=4xI16xQQI20x")
_SYMBOL = struct.Struct("=I2xHQQ")
_PT_LOAD, _PT_NOTE = 1, 4
_PF_W = 2
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11
_SHN_UNDEF = 0
# A note holds the size of its name, the size of its content, its type, its name and its content.
_BUILD_ID_TYPE_AND_NAME = struct.pack("=I4s", 3, b"GNU")
# Every page size is a multiple of this.
_SMALLEST_PAGE = 4096


class Symbol(NamedTuple):
    address: int  # Relative to where the library is loaded.
    size: int


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol_name", ctypes.c_char_p),
        ("symbol_address", ctypes.c_void_p),
    )


class ElfFile:
    """The file of a shared library."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _table(self, layout: struct.Struct, offset: int, count: int) -> Any:
        return layout.iter_unpack(self._bytes[offset : offset + count * layout.size])

    def _content(self, part: _Segment | _Section) -> bytes:
        return self._bytes[part.offset : part.offset + part.size]

    def _segments(self, kind: int) -> list[_Segment]:
        offset, _, count, _ = _FILE_HEADER.unpack_from(self._bytes)
        segments = map(_Segment._make, self._table(_PROGRAM_HEADER, offset, count))
        return [segment for segment in segments if segment.kind == kind]

    @cached_property
    def build_id(self) -> str | None:
        """The linker's hash of the library, if it wrote one. Stripping does not change it."""
        for notes in map(self._content, self._segments(_PT_NOTE)):
            before, found, after = notes.partition(_BUILD_ID_TYPE_AND_NAME)
            if found:
                (size,) = struct.unpack("=I", before[-4:])
                return after[:size].hex()
        return None

    @cached_property
    def identity(self) -> str:
        """A text that differs between builds."""
        return self.build_id or hashlib.sha256(self._bytes).hexdigest()

    def _defined_symbols(self) -> Iterator[tuple[int, int, int]]:
        """Yield where each symbol's name lies in the file, its address and its size.

        A stripped library lists only the symbols that it exports.
        """
        _, offset, _, count = _FILE_HEADER.unpack_from(self._bytes)
        sections = list(map(_Section._make, self._table(_SECTION_HEADER, offset, count)))
        by_kind = {section.kind: section for section in sections}
        if table := by_kind.get(_SHT_SYMTAB) or by_kind.get(_SHT_DYNSYM):
            names = sections[table.link].offset
            for name, section, address, size in _SYMBOL.iter_unpack(self._content(table)):
                if section != _SHN_UNDEF:
                    yield names + name, address, size

    def _text_at(self, offset: int) -> bytes:
        return self._bytes[offset : self._bytes.find(b"\0", offset)]

    def all_symbols(self) -> Iterator[tuple[str, Symbol]]:
        for at, address, size in self._defined_symbols():
            yield self._text_at(at).decode(errors="replace"), Symbol(address, size)

    def find_symbols(self, names: Iterable[str]) -> dict[str, Symbol]:
        """Return those of `names` that the library defines."""
        wanted = set(map(str.encode, names))
        # The names in a CUDA build take 13 MB, so most are ruled out by their first letters.
        width = min(map(len, wanted))
        beginnings = {name[:width] for name in wanted}
        return {
            name.decode(): Symbol(address, size)
            for at, address, size in self._defined_symbols()
            if self._bytes[at : at + width] in beginnings and (name := self._text_at(at)) in wanted
        }


class LoadedLibrary(ElfFile):
    """The shared library of this process that holds `function`, a ctypes function.

    Raises ImportError if its file is no longer the one that was loaded, as after an upgrade. The
    addresses in the new file would lead anywhere.
    """

    def __init__(self, function: Any) -> None:
        info = _DlInfo()
        ctypes.CDLL(None).dladdr(function, ctypes.byref(info))
        self.base: int = info.base
        path = os.fsdecode(info.path)
        changed = f"{path} has been replaced or removed since Python loaded it. Restart Python."
        try:
            super().__init__(path)
        except (OSError, ValueError) as error:  # mmap gives ValueError for an empty file.
            raise ImportError(changed) from error
        if not self._matches_memory():
            raise ImportError(changed)

    def _matches_memory(self) -> bool:
        # Only the first page is certain to be mapped. Once the headers in it have matched, the
        # file tells what else is.
        if self._bytes[:_SMALLEST_PAGE] != ctypes.string_at(self.base, _SMALLEST_PAGE):
            return False
        if self.build_id:
            segments = self._segments(_PT_NOTE)
        else:
            segments = [part for part in self._segments(_PT_LOAD) if not part.flags & _PF_W]
        return all(
            self._content(part) == ctypes.string_at(self.base + part.address, part.size)
            for part in segments
        )

    def pointers_in(self, symbol: Symbol) -> list[int]:
        """Read a symbol that is an array of pointers, and return them relative to `base`."""
        count = symbol.size // ctypes.sizeof(ctypes.c_size_t)
        array = (ctypes.c_size_t * count).from_address(self.base + symbol.address)
        return [pointer - self.base for pointer in array]
