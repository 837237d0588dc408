import struct

REPLY, EXITED = 128, 129


def message(kind, body):
    return struct.pack("<IHH", len(body), 1, kind) + body


def string(text):
    return struct.pack("<I", len(text) + 1) + text + b"\0"


SEEDS = [b"\0" + message(REPLY, struct.pack("<5IB", 0, 1, 1, 0, 0, ord("R")) + string("sh\x1b[0mé".encode())),
         b"\1" + message(REPLY, struct.pack("<IQQ3I", 0, 2, 9, 2, 5, 4)),
         b"\2" + message(REPLY, bytes(4)) + message(EXITED, bytes(4)),
         b"\2" + message(REPLY, struct.pack("<I", 2) + string(b"no such\r file"))]
QUICK_RUNS = 2000
