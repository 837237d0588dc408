import struct

FPU, EXCHANGE, CHANGE, ADD_THREAD, FLUSH, RUN, FORK, RELEASE = range(8)
DONE, SYSCALL, FAULT = 0, 1, 4
READ_COUNT, RESULT, R10, RDX, READS, CALL_COUNT = 14, 16, 80, 120, 256, 480
SECOND, CHILD = 0x40, 0x80
EPERM = 1


def operate(choice, thread=0):
    return bytes([thread, choice])


def write(offset, *words, width="Q"):
    content = struct.pack(f"<{len(words)}{width}", *words)
    return struct.pack("<BHH", 1, offset, len(content)) + content


def post(event, thread=0):
    return bytes([thread | 2, event])


def ask(index):
    return bytes([3, index])


def arrive(task):
    return bytes([6, task, 7, task])


def die(task):
    return bytes([8, task])


def cloned(result):
    return ask(0) + write(RESULT, result, width="q") + post(DONE)


WAIT = b"\5"
CALL = (operate(RUN) + write(READ_COUNT, 2, width="B") + write(R10, 3) + write(RDX, 100, 0x5000, 0x5010)
        + write(READS, 0x5000, 200 << 32, 0x9000, 0x4000 << 32) + post(SYSCALL))
SEEDS = [
    CALL + operate(FLUSH) + CALL + operate(RUN) + operate(RUN) + WAIT * 3 + post(FAULT),
    operate(FPU) + post(DONE) + operate(EXCHANGE) + post(DONE) + struct.pack("<BBI", 4, 64, 0x80000000),
    operate(CHANGE + 8) + ask(0) + ask(1) + ask(1) + write(CALL_COUNT, 2) + post(DONE),
    CALL + operate(CHANGE + 8 * 6) + operate(RUN) + ask(0) + post(SYSCALL),
    operate(ADD_THREAD) + cloned(101) + operate(RUN, SECOND) + CALL + post(FAULT, SECOND),
    operate(FORK) + cloned(101) + arrive(1) + operate(RUN, CHILD) + post(SYSCALL, CHILD) + operate(RELEASE, CHILD),
    operate(FORK) + cloned(-EPERM) + arrive(1) + cloned(102) + arrive(2) + WAIT * 4 + die(1),
    operate(FORK) + ask(0) + die(1) + write(RESULT, 101) + post(DONE) + operate(FORK + 8) + cloned(7) + die(0),
]
MAX_LENGTH = 512
QUICK_RUNS = 1500
