import struct

FPU, EXCHANGE, CHANGE, ADD_THREAD, FLUSH, RUN = range(6)
DONE, SYSCALL, FAULT = 0, 1, 4
READ_COUNT, RESULT, R10, RDX, READS, CALL_COUNT = 14, 16, 80, 120, 256, 480
SECOND = 0x80


def operate(choice, thread=0):
    return bytes([thread, choice])


def write(offset, *words, width="Q"):
    content = struct.pack(f"<{len(words)}{width}", *words)
    return struct.pack("<BHH", 1, offset, len(content)) + content


def post(event, thread=0):
    return bytes([thread | 2, event])


def ask(index):
    return bytes([3, index])


WAIT = b"\5"
CALL = (operate(RUN) + write(READ_COUNT, 2, width="B") + write(R10, 3) + write(RDX, 100, 0x5000, 0x5010)
        + write(READS, 0x5000, 200 << 32, 0x9000, 0x4000 << 32) + post(SYSCALL))
SEEDS = [
    CALL + operate(FLUSH) + CALL + operate(RUN) + operate(RUN) + WAIT * 3 + post(FAULT),
    operate(FPU) + post(DONE) + operate(EXCHANGE) + post(DONE) + struct.pack("<BBI", 4, 64, 0x80000000),
    operate(CHANGE + 8) + ask(0) + ask(1) + ask(1) + write(CALL_COUNT, 2) + post(DONE),
    CALL + operate(CHANGE + 8 * 6) + operate(RUN) + ask(0) + post(SYSCALL),
    operate(ADD_THREAD) + ask(0) + write(RESULT, 101) + post(DONE) + operate(RUN, SECOND) + CALL + post(FAULT, SECOND),
]
MAX_LENGTH = 512
QUICK_RUNS = 1500
