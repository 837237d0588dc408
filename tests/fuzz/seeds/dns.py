import struct

from fuzz.seeds import pieces


def exchange(is_stream, name, kind, *records, flags=0x8180):
    query = struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + name + struct.pack(">BHH", 0, kind, 1)
    answers = b"".join(struct.pack(">HHHIH", 0xc00c, each, 1, 60, len(data)) + data for each, data in records)
    return bytes([is_stream]) + pieces(query) + struct.pack(">5H", flags, 1, len(records), 0, 0) + answers


NAME = b"\1a\7example"
SEEDS = [exchange(0, NAME, 1, (1, bytes([192, 0, 2, 1])), (1, bytes([10, 0, 0, 1]))),
         exchange(1, b"\1X" + NAME, 28, (5, b"\xc0\x0e"), (28, b"\x20\x01\x0d\xb8" + bytes(12))),
         exchange(0, NAME, 1, *[(1, bytes([192, 0, 2, host])) for host in range(70)]),
         exchange(0, NAME, 16, (16, b"\4text")), exchange(0, NAME, 65), exchange(0, NAME, 1, flags=0x8380),
         exchange(1, b"\1b\7example", 1)]
WORDS = [NAME, b"\3key", b"\xc0\x0c"]
