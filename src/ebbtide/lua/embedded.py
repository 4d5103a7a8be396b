"""Reading the files that a Go program embeds, from its 64-bit little-endian ELF binary."""

import struct
from collections.abc import Iterator
from mmap import mmap

# An entry of Go's `embed.FS`: the address and length of its name, those of its content, and a hash.
_ENTRY = struct.Struct("<4Q16x")
_SEGMENT = struct.Struct("<I4xQQ8xQ")  # Type, place in the file, address, and length in the file.
_LOADED = 1


def embedded_files(binary: mmap, known: str) -> Iterator[tuple[str, bytes]]:
    """The names and contents in the `embed.FS` that has a file of the known name. Raises ValueError."""
    table, size, count = struct.unpack_from("<32xQ14xHH", binary)
    headers = (_SEGMENT.unpack_from(binary, table + index * size) for index in range(count))
    segments = [header[1:] for header in headers if header[0] == _LOADED]

    def address_of(place: int) -> int:
        for start, address, length in segments:
            if start <= place < start + length:
                return int(address + place - start)
        raise ValueError(f"it does not embed {known}")

    def read(wanted: int, size: int) -> bytes:
        for start, address, length in segments:
            if address <= wanted < address + length:
                return binary[start + wanted - address : start + wanted - address + size]
        return b""  # A folder has no content.

    name = address_of(binary.find(known.encode(), 0))
    first = binary.find(struct.pack("<QQ", name, len(known)), 0)
    # Just before the entries stands their slice: the address of the first, and their number twice.
    while (header := struct.unpack_from("<3Q", binary, first - 24))[0] != address_of(first):
        first -= _ENTRY.size
    for entry in _ENTRY.iter_unpack(binary[first : first + header[1] * _ENTRY.size]):
        yield read(*entry[:2]).decode(), read(*entry[2:])
