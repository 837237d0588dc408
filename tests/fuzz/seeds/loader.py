import struct

EXECUTABLE, SHARED = 2, 3
LOAD, INTERPRETER, HEADERS, STACK = 1, 3, 6, 0x6474e551


def elf(kind, base, *more):
    segments = [(HEADERS, 4, 64, base + 64, 112, 112, 8), (LOAD, 5, 0, base, 500, 500, 0x1000),
                (LOAD, 6, 400, base + 0x2190, 100, 0x3000, 0x2000), *more]
    header = struct.pack("<4sBBB9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, kind, 62, 1, base + 400, 64, 0, 0, 64, 56,
                         len(segments), 0, 0, 0)
    table = b"".join(struct.pack("<IIQQQQQQ", segment_kind, flags, offset, address, 0, *sizes)
                     for segment_kind, flags, offset, address, *sizes in segments)
    return (header + table).ljust(480, b"\0") + b"/interpreter".ljust(20, b"\0")


def pair(program, interpreter=b""):
    return struct.pack("<H", len(program)) + program + interpreter


NAMED = (INTERPRETER, 4, 480, 0, 13, 13, 1)
SEEDS = [
    pair(elf(EXECUTABLE, 0x400000, (STACK, 7, 0, 0, 0, 0, 16))),
    pair(elf(SHARED, 0)),
    pair(elf(SHARED, 0, NAMED), elf(SHARED, 0)),
    pair(elf(EXECUTABLE, 0x400000, NAMED), elf(EXECUTABLE, 0x800000)),
    pair(b"#! /interpreter -x y \n", elf(SHARED, 0)),
    pair(b"#!/interpreter\n", b"#!/input a\n"),
]
WORDS = [struct.pack("<Q", value) for value in (0x7ffffffff000, 2**63 - 1, 2**64 - 4096, 2**32, 0x10000)]
MAX_LENGTH = 2048
QUICK_RUNS = 1500
