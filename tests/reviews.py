"""Saved reviews, written by hand: for the tests of hostile ones, and as the fuzzer's seeds."""
import ctypes
import stat
import struct

FILE, FOLDER, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777
FAR_FUTURE = 2 ** 40 * 10 ** 9


def string(text):
    return struct.pack("<I", len(text.encode()) + 1) + text.encode() + b"\0"


def time(nanoseconds):
    return struct.pack("<QI", *divmod(nanoseconds, 10 ** 9))


def change(path, mode, content=b"", old_mode=0, old_changed=0):
    extents = struct.pack("<IQ", len(content), 0) + content if content else b""
    return (string(path) + struct.pack("<I", old_mode) + time(old_changed) + struct.pack("<I", mode) + time(0)
            + struct.pack("<Q", len(content)) + extents + bytes(4))


def changes(*each):
    return b"".join(each) + string("") + string("")


def checksum_of(covered):
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    return struct.pack("<Q", checksum(covered, ctypes.c_size_t(len(covered))))


def review(directory, body, version=1):
    covered = b"runsc-c review\n\0" + struct.pack("<I", version) + string(str(directory)) + time(FAR_FUTURE) + body
    return covered + checksum_of(covered)
