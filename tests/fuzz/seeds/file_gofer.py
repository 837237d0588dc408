import struct

from fuzz.seeds import pieces, turns

NONE = 2 ** 32 - 1
WITH_QUOTA, UNFRAMED, ANY_OWNER = 1, 2, 4


def message(kind, layout, *fields):
    """`layout` has a letter for each field: struct's, s for a string, or r for bytes as they are."""
    return kind, b"".join(pieces(field) if letter == "s" else field if letter == "r"
                          else struct.pack("<" + letter, field) for letter, field in zip(layout, fields))


def session(choice, *messages, export=b""):
    return turns(choice, message(100, "Is", 8192, b"9P2000.L.runsc-c.1"),
                 message(104, "IIssI", 0, NONE, b"", export, 0), *messages)


def walk(new, *names):
    return message(110, "IIH" + "s" * len(names), 0, new, len(names), *names)


def change(kind):
    return message(kind, "IIIIIQQQQQ", 1, 0x1ff, 0o4755, 1, 1, 3, 1, 1, 1, 1)


def make(new, name, mode, target=b""):
    return message(158, "IIsIIIIQs", 0, new, name, mode, 2, NONE, NONE, 0, target)


FILE = walk(1, b"file")
READ_AND_WRITE = [FILE, message(12, "II", 1, 2), message(116, "IQI", 1, 0, 99),
                  message(118, "IQIr", 1, 2, 1, b"x"), message(50, "II", 1, 0), message(24, "IQ", 1, 0x7ff),
                  change(26), message(122, "I", 1)]
SEEDS = [
    session(0, *READ_AND_WRITE), session(0, *READ_AND_WRITE, export=b"1"),
    session(0, walk(1, b"folder", b"..", b"..", b"secret"), walk(2, b"up", b"secret"), walk(3, b"link"),
            message(22, "I", 3), message(12, "II", 3, 0), message(120, "I", 3), message(8, "I", 0)),
    session(WITH_QUOTA, walk(1), message(14, "IsIII", 1, b"a", 2, 0o644, 0), message(16, "IssI", 0, b"b", b"/", 0),
            message(18, "IsIIII", 0, b"c", 0o10644, 0, 0, 0), message(72, "IsII", 0, b"d", 0o755, 0),
            message(70, "IIs", 0, 1, b"e"), message(20, "IIs", 1, 0, b"f"), message(200, "Q", 1)),
    session(0, walk(1), message(12, "II", 1, 0), message(40, "IQI", 1, 0, 200),
            message(74, "IsIs", 0, b"file", 0, b"a"), message(76, "IsI", 0, b"a", 0), message(108, "H", 0)),
    session(0, FILE, message(32, "IsQI", 1, b"user.a", 1, 0), message(118, "IQIr", 1, 0, 1, b"x"),
            message(120, "I", 1), FILE, message(30, "IIs", 1, 2, b"user.a"), message(116, "IQI", 2, 0, 9),
            message(52, "IBIQQIs", 1, 1, 0, 0, 0, 1, b"a"), message(54, "IBQQIs", 1, 1, 0, 0, 1, b"a")),
    session(ANY_OWNER, make(1, b"a", 0o104755), make(2, b"b", 0o40755), make(3, b"c", 0o120777, b"../secret"),
            make(4, b"", 0o100600), message(160, "IIs", 2, 4, b"d"), change(166), message(156, "II", 1, 2),
            message(164, "IsIsI", 0, b"a", 2, b"a", 0), message(162, "IsII", 2, b"a", 0, 1)),
    session(0, message(150, ""), message(152, "IIsI", 0, 1, b"file", 3), message(168, "IQI", 0, 0, 9),
            message(154, "IIsQQ", 0, 2, b"file", 0, 0), message(182, "IIsQQ", 0, 2, b"file", 0, 0),
            message(172, "IsIIr", 1, b"user.a", 0, 1, b"x"), message(170, "Is", 1, b""),
            message(174, "Is", 1, b"user.a"), message(176, ""), message(178, "I", 1), message(180, "I", 0),
            message(184, "I", 1), message(186, "IQI", 1, 0, 1)),
    bytes([UNFRAMED]) + struct.pack("<IBHI", 21, 100, 0, 8192) + pieces(b"9P2000.L"),
]
WORDS = [pieces(name) for name in (b"..", b".", b"up", b"link", b"secret", b"fifo", b"folder", b"../secret")]
MAX_LENGTH = 1024
