import struct

from fuzz.seeds.control import REPLY, message

DATA = 130


def data(part, offset, content):
    return message(DATA, struct.pack("<IQ", part, offset) + content)


SEEDS = [data(0, 0, b"state") + data(2, 4096, b"page") + data(0, 9, b"more") + message(REPLY, bytes(4)),
         b"runsc-c image\n\0\0" + struct.pack("<II5Q", 1, 1, 7, 0, 5, 1, 2)]
QUICK_RUNS = 300
