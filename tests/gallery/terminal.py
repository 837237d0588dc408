"""Drives a program on a pty, as a person at a terminal would."""
import os
import pty
import select
import termios
import time

PATIENCE_SECONDS = 30


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Terminal:
    def __init__(self, *command):
        self.unread = b""
        self.pid, self.master = pty.fork()
        if self.pid == 0:
            termios.tcsetwinsize(0, (24, 80))
            os.execvp(command[0], command)

    def read(self):
        """Gives False once the program has closed the terminal."""
        assert select.select([self.master], [], [], PATIENCE_SECONDS)[0], f"silence after {self.unread}"
        try:
            self.unread += os.read(self.master, 65536)
        except OSError:
            return False
        return True

    def expect(self, *texts):
        """Reads past each text in turn."""
        for text in texts:
            while text.encode() not in self.unread:
                assert self.read(), f"no {text!r} in {self.unread}"
            self.unread = self.unread.partition(text.encode())[2]

    def type(self, keys, *replies):
        os.write(self.master, keys.encode())
        self.expect(*replies)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def foreground(self):
        """The name of the foreground job's leader."""
        try:
            with open(f"/proc/{os.tcgetpgrp(self.master)}/comm") as name:
                return name.read().strip()
        except OSError:
            return None

    def finish(self):
        """Gives the exit code."""
        while self.read():
            pass
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
