import struct

CREATE, START, EXEC, KILL, PROCESSES, JOIN, PAUSE, CENSUS, COVER = 1, 2, 3, 4, 5, 16, 17, 32, 40
ATTACH, SIGNAL, RESIZE, LIMITS, HANG_UP = 64, 65, 66, 67, 255
CHANNELS, CONNECTION = 4, 8


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def longs(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def string(text):
    return words(len(text) + 1) + text.encode() + b"\0"


def listed(*items):
    return words(len(items)) + b"".join(items)


def strings(*texts):
    return listed(*map(string, texts))


def mount(kind, destination, options=""):
    return words(kind) + string(destination) + words(0) + string(options)


def process(flags=0):
    return (strings("program", "a") + strings("PATH=/") + string("/d") + words(0, 0) + listed(words(5))
            + words(0o22, 0, flags) + longs(*[255] * 5) + listed(words(3) + longs(32768, 32768)))


def message(kind, body=b"", extras=0, connection=0):
    return struct.pack("<HBBB", 3 + len(body), connection, kind, extras) + body


SOME_LIMITS = longs(8 << 20, 9, 50000, 100000, 0, 1, 0, 0)
CONTAINER = (
    words(0) + string("host") + string("") + SOME_LIMITS + listed(longs(0x7fff000000000006))
    + listed(mount(1, "/dev", "mode=755,size=1m"), mount(4, "/dev/pts", "gid=5,ptmxmode=666"), mount(2, "/proc"),
             mount(3, "/sys"), mount(6, "/sys/fs/cgroup"), mount(5, "/dev/mqueue"), mount(0, "/v"), mount(7, "/c"))
    + listed(string("/dev/own") + words(0o20666, 1, 3, 0, 0)) + strings("/proc/stat", "/d/e") + strings("/proc/sys")
    + listed(string("net.core.somaxconn") + string("99")))
RUNNING = message(CREATE, CONTAINER + process(), CHANNELS + 3) + message(START) + message(ATTACH, extras=CONNECTION)
SEEDS = [
    RUNNING + message(EXEC, process(1), 1, 1) + message(RESIZE, connection=1) + message(PROCESSES) + message(CENSUS)
    + message(SIGNAL, words(9), connection=1) + message(LIMITS, SOME_LIMITS) + message(KILL, words(9, 1)),
    RUNNING + message(COVER, string("text") + strings("/dev/text", "/f")) + message(PAUSE, words(1))
    + message(EXEC, process(), 2, 1) + message(PAUSE, words(0)),
    *(RUNNING + message(JOIN, words(shares), connection=1) + message(CREATE, CONTAINER + process(), CHANNELS + 1, 1)
      + message(START, connection=1) + message(HANG_UP, connection=1) + message(PROCESSES) for shares in (0, 15)),
]
QUICK_RUNS = 200
