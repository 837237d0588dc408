import stat

from reviews import FILE, FOLDER, LINK, change, changes, review

OLD_FILE = stat.S_IFREG | 0o600

SEEDS = [
    changes(change("new", FILE, b"text"), change("file", FILE, b"more", OLD_FILE), change("twin", 0, b"", OLD_FILE)),
    changes(change("made", FOLDER), change("made/link", LINK, b"../../outside"), change("made/pipe", stat.S_IFIFO)),
    changes(change("folder", LINK, b"../outside", FOLDER), change("folder/file", 0, b"", OLD_FILE)),
    changes(change("door", FOLDER, b"", LINK), change("door/file", FILE, b"inside")),
    changes(change("folder", stat.S_IFDIR | 0o500, b"", FOLDER), change("door/file", FILE, b"x", OLD_FILE)),
    review("/top", changes(change("bin/new", FILE, b"text"))),
]
WORDS = [b"..", b"/", b"door", b"folder", b"file", b"twin", b".git/hooks"]
MAX_LENGTH = 2048
QUICK_RUNS = 10000
