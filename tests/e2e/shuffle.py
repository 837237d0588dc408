"""Runs in a sandbox. Makes the same random calls in an overlay and in a copy of it on a tmpfs.

It fails at the first answer that differs, and otherwise prints nothing. Usage: SEED STEPS.
"""
import ctypes
import mmap
import os
import random
import stat
import subprocess
import sys

NAMES = "abcd"
RENAME_EXCHANGE = 2
AT_FDCWD = -100
LIBC = ctypes.CDLL(None, use_errno=True)


def describe(status):
    is_folder = stat.S_ISDIR(status.st_mode)
    return status.st_mode, 0 if is_folder else status.st_nlink, 0 if is_folder else status.st_size


class Side:
    def __init__(self, top):
        self.top = top
        self.files = {}
        self.numbers = {}

    def identify(self, status):
        """Inode numbers differ between the sides, but must be first seen in the same order."""
        return self.numbers.setdefault(status.st_ino, len(self.numbers)), describe(status)

    def write_mapped(self, fd, data):
        with mmap.mmap(fd, 0) as mapping:
            mapping[:1] = data[:1]

    def reopen(self, slot, path, flags):
        self.files[slot] = os.open(path, flags, 0o644)

    def exchange(self, one, other):
        return LIBC.renameat2(AT_FDCWD, one.encode(), AT_FDCWD, other.encode(), RENAME_EXCHANGE) and ctypes.get_errno()

    def list_and_touch(self, path):
        """Each name must be listed once, although it is copied up meanwhile."""
        names = []
        for entry in os.scandir(path):
            os.utime(entry.path, follow_symlinks=False)
            names.append((entry.name, entry.is_symlink(), entry.inode() == os.lstat(entry.path).st_ino))
        return sorted(names)

    def step(self, chance):
        path, other = (os.path.join(self.top, *chance.choices(NAMES, k=chance.choice([1, 2, 2, 3]))) for _ in "12")
        slot, offset, data = chance.randrange(6), chance.randrange(9000), chance.randbytes(chance.randrange(1, 300))
        flags = chance.choice([os.O_RDONLY, os.O_RDONLY, os.O_RDWR, os.O_RDWR | os.O_CREAT, os.O_WRONLY | os.O_APPEND,
                               os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.O_RDWR | os.O_CREAT | os.O_EXCL])
        fd, attribute = self.files.get(slot, -1), "user." + chance.choice(NAMES)
        call = chance.choice([
            lambda: self.reopen(slot, path, flags), lambda: self.reopen(slot, path, flags),
            lambda: os.pread(fd, 9000, 0), lambda: os.pwrite(fd, data, offset), lambda: os.ftruncate(fd, offset),
            lambda: self.write_mapped(fd, data), lambda: self.identify(os.fstat(fd)),
            lambda: self.identify(os.lstat(path)), lambda: self.list_and_touch(path), lambda: os.readlink(path),
            lambda: os.mkdir(path), lambda: os.rmdir(path), lambda: os.unlink(path), lambda: os.rename(path, other),
            lambda: self.exchange(path, other), lambda: os.link(path, other, follow_symlinks=False),
            lambda: os.symlink(NAMES[slot % 4], path), lambda: os.chmod(path, 0o700 | offset & 0o55),
            lambda: os.truncate(path, offset), lambda: os.setxattr(path, attribute, data),
            lambda: os.removexattr(path, attribute), lambda: os.getxattr(path, attribute),
            lambda: sorted(os.listxattr(path))])
        try:
            return call()
        except (OSError, ValueError) as error:
            return type(error), getattr(error, "errno", None)


def main():
    seed, steps = map(int, sys.argv[1:])
    subprocess.run(["cp", "-a", ".", "/tmp/copy"], check=True)
    overlay, plain = Side("."), Side("/tmp/copy")
    for number in range(seed * steps, (seed + 1) * steps):
        answers = [side.step(random.Random(number)) for side in (overlay, plain)]
        assert answers[0] == answers[1], f"step {number}: {answers}"
    subprocess.run(["diff", "-r", "--no-dereference", ".", "/tmp/copy"], check=True)
    subprocess.run(["cp", "-a", "/tmp/copy", os.environ["RESULT"]], check=True)


if __name__ == "__main__":
    main()
