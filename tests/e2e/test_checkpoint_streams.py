"""Inherited descriptors, pipes, events, terminals, queues and /proc across a checkpoint."""
import os
import subprocess
import termios

from e2e.case import ID
from e2e.checkpoints import COUNTER, CheckpointTest
from e2e.network import lend_programs

# Each check is a generator that is saved at its yield. What it expects is what Linux gives with no checkpoint.
PRELUDE = """
import ctypes, errno, fcntl, os, select, signal, struct, termios
from select import EPOLLIN, EPOLLET, EPOLLONESHOT
libc = ctypes.CDLL(None, use_errno=True)
def same(found, expected): assert found == expected, (found, expected)
def error_of(call, *arguments):
    try: call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
"""
DRIVER = """
checks = [check() for name, check in list(globals().items()) if name.startswith("check_")]
for check in checks: next(check)
input("ready\\n")
for check in checks: next(check, None)
print("passed")
"""

PIPES = """
def check_pipe():
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 18)
    content = os.urandom(200000)
    os.write(writer, content)
    os.read(reader, 77)
    name = os.readlink(f"/proc/self/fd/{reader}")
    yield
    same(os.readlink(f"/proc/self/fd/{writer}"), name)
    same(fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ), 1 << 18)
    os.close(writer)
    same((os.read(reader, 1 << 20), os.read(reader, 1)), (content[77:], b""))

def check_packets():
    reader, writer = os.pipe2(os.O_DIRECT | os.O_NONBLOCK)
    os.write(writer, b"one"), os.write(writer, b"two")
    yield
    os.write(writer, b"three")
    same([os.read(reader, 99) for _ in range(3)], [b"one", b"two", b"three"])
    same(error_of(os.read, reader, 1), "EAGAIN")

def check_fifos():
    for name in "fresh", "used": os.mkfifo(f"/dev/shm/{name}")
    fresh, used = (os.open(f"/dev/shm/{name}", os.O_NONBLOCK) for name in ("fresh", "used"))
    with open("/dev/shm/used", "w") as writer: writer.write("left")
    yield
    poll = select.poll()
    poll.register(fresh), poll.register(used)
    same(poll.poll(0), [(used, select.POLLIN | select.POLLHUP)])
    same(os.read(os.open("/dev/shm/used", os.O_NONBLOCK), 9), b"left")

def check_devices():
    zero, full = os.open("/dev/zero", 0), os.open("/dev/full", os.O_WRONLY)
    yield
    same((os.read(zero, 2), error_of(os.write, full, b"x")), (bytes(2), "ENOSPC"))
"""

EVENTS = """
def check_epoll():
    outer, inner = select.epoll(), select.epoll()
    seen, unseen, once, level = counters = [os.eventfd(2, os.EFD_SEMAPHORE) for _ in range(4)]
    inner.register(seen, EPOLLIN | EPOLLET), inner.register(once, EPOLLIN | EPOLLONESHOT)
    inner.poll(0)
    inner.register(level, EPOLLIN), inner.register(unseen, EPOLLIN | EPOLLET)
    outer.register(inner, EPOLLIN)
    yield
    same(outer.poll(0), [(inner.fileno(), EPOLLIN)])
    same(inner.poll(0), [(level, EPOLLIN), (unseen, EPOLLIN)])
    same([os.eventfd_read(level) for _ in range(2)] + outer.poll(0), [1, 1])
    for counter in seen, once: os.eventfd_write(counter, 1)
    same(inner.poll(0), [(seen, EPOLLIN)])

def check_a_reused_descriptor():
    epoll, number = select.epoll(), os.eventfd(0)
    epoll.register(number, EPOLLIN)
    first = os.dup(number)
    os.dup2(os.eventfd(1), number)
    epoll.register(number, EPOLLIN)
    yield
    os.eventfd_write(first, 1)
    same(epoll.poll(0), [(number, EPOLLIN)] * 2)
    os.close(first)
    same(epoll.poll(0), [(number, EPOLLIN)])

def check_aio():
    SETUP, COLLECT, SUBMIT, WRITE, POLL = 206, 208, 209, 1, 5
    context, (reader, writer), counter = ctypes.c_ulong(), os.pipe(), os.eventfd(0)
    libc.syscall(SETUP, 4, ctypes.byref(context))
    def submit(data, command, fd, buffer, length):
        request = struct.pack("QQHHIQQQQII", data, 0, command, 0, fd, buffer, length, 0, 0, 1, counter)
        same(libc.syscall(SUBMIT, context, 1, ctypes.byref(ctypes.c_char_p(request))), 1)
    submit(7, POLL, reader, select.POLLIN, 0)
    submit(8, WRITE, os.open("/dev/null", os.O_WRONLY), ctypes.addressof(context), 3)
    yield
    os.write(writer, b"x")
    events = (ctypes.c_long * 8)()
    same(libc.syscall(COLLECT, context, 2, 2, events, None), 2)
    same((events[::2], os.eventfd_read(counter)), ([8, 3, 7, select.POLLIN], 2))

def check_queues():
    named, unlinked = (libc.mq_open(name, os.O_RDWR | os.O_CREAT, 0o600, None) for name in (b"/a", b"/b"))
    for text, priority in (b"low", 1), (b"high", 9), (b"late", 9): libc.mq_send(named, text, len(text), priority)
    libc.mq_unlink(b"/b")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    same(libc.mq_notify(unlinked, struct.pack("Qii48x", 0, signal.SIGUSR1, 0)), 0)
    yield
    again, room = libc.mq_open(b"/a", os.O_RDONLY), ctypes.create_string_buffer(8192)
    lengths = (libc.mq_receive(again, room, 8192, None) for _ in range(3))
    same([room[:length] for length in lengths], [b"high", b"late", b"low"])
    same(os.listdir("/dev/mqueue"), ["a"])
    libc.mq_send(unlinked, b"", 0, 0)
    same(signal.sigpending(), {signal.SIGUSR1})
"""

TERMINALS = """
def check_a_half_typed_line():
    gone, (master, slave) = os.openpty(), os.openpty()
    name = os.ttyname(slave)
    os.close(gone[0])
    termios.tcsetwinsize(master, (11, 22))
    os.write(master, b"whole\\rhalx")
    yield
    same((os.ttyname(slave), termios.tcgetwinsize(slave)), (name, (11, 22)))
    os.write(master, b"\\x7ff\\r")
    same([os.read(slave, 99), os.read(slave, 99)], [b"whole\\n", b"half\\n"])
    same(os.read(master, 99), b"whole\\r\\nhalx\\b \\bf\\r\\n")
    same((os.read(gone[1], 1), error_of(os.write, gone[1], b"x")), (b"", "EIO"))

def check_locked_modes():
    master, slave = os.openpty()
    locked = struct.pack("4I20x", 0, 0, 0, termios.ECHO)
    fcntl.ioctl(slave, termios.TIOCSLCKTRMIOS, locked)
    yield
    same(fcntl.ioctl(slave, termios.TIOCGLCKTRMIOS, bytes(len(locked))), locked)

def check_job_control():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    child, master = os.forkpty()
    if child == 0:
        os.write(1, b"!")
        while True: signal.pause()
    os.read(master, 1)
    yield
    same(os.tcgetpgrp(master), child)
    os.write(master, b"\\x03")
    same(os.waitpid(child, 0), (child, signal.SIGINT))
"""

PROC = """
def check_a_half_read_file():
    fd = os.open("/proc/sys/kernel/random/uuid", 0)
    os.read(fd, 3)
    rest = os.pread(fd, 99, 3)
    directory = os.scandir("/sys/devices/system/cpu")
    yield
    same(os.read(fd, 99), rest)
    assert "online" in [entry.name for entry in directory]

def check_a_process_that_has_gone():
    child = os.fork() or signal.pause()
    directory, status, unread, memory = (os.open(f"/proc/{child}/{name}", 0) for name in (".", "status", "stat", "mem"))
    os.read(status, 1)
    os.kill(child, signal.SIGKILL), os.waitpid(child, 0)
    yield
    same((os.read(status, 4), error_of(os.read, unread, 1), os.read(memory, 1)), (b"ame:", "ESRCH", b""))
    same(error_of(signal.pidfd_send_signal, directory, 0), "ESRCH")

def check_own_files():
    memory, namespace = os.open("/proc/self/mem", 0), os.open("/proc/self/ns/uts", 0)
    word = ctypes.create_string_buffer(b"word")
    yield
    same(os.pread(memory, 4, ctypes.addressof(word)), b"word")
    same(os.fstat(namespace).st_ino, os.stat("/proc/self/ns/uts").st_ino)
"""


class Streams(CheckpointTest):
    def check_in_python(self, source):
        lend_programs(self.bundle)
        self.process["args"] = ["/usr/bin/python3", "-uIS", "-c", PRELUDE + source + DRIVER]
        self.assertEqual(self.start(), "ready\n")
        self.cycle()  # so that what was loaded is saved too
        self.checkpoint()
        self.assertEqual(self.output_of_clone("\n"), "passed\n")

    def test_pipes_and_events(self):
        self.config["mounts"].append({"destination": "/dev/mqueue", "type": "mqueue", "source": "mqueue"})
        self.check_in_python(PIPES + EVENTS)

    def test_terminals_and_proc(self):
        self.bundle.grant("CAP_CHECKPOINT_RESTORE")
        self.check_in_python(TERMINALS + PROC)

    def test_streams_become_the_new_ones_of_any_type(self):
        self.start("exec 5>&1 6>/dev/stderr; echo ready; read line; echo $line >&5; echo error >&6")
        self.checkpoint()
        path = self.bundle.path
        (path / "given").write_text("from a file\n")
        with open(path / "given") as given, open(path / "output", "w") as output, open(path / "errors", "w") as errors:
            self.assertEqual(self.finish(self.clone(stdin=given, stdout=output, stderr=errors)), 0)
        self.assertEqual([(path / name).read_text() for name in ("output", "errors")], ["from a file\n", "error\n"])

    def test_a_watched_stream_can_become_a_device(self):
        lend_programs(self.bundle)
        self.process["args"] = ["/usr/bin/python3", "-uIS", "-c", """if True:
            import select
            epoll = select.epoll()
            epoll.register(0, select.EPOLLIN | select.EPOLLET)
            print("ready")
            epoll.poll(), epoll.unregister(0), epoll.register(0, select.EPOLLIN)
            print(epoll.poll())"""]
        self.start()
        self.checkpoint()
        clone = self.clone(stdin=subprocess.DEVNULL, stdout=self.guest_output)
        self.assertEqual((self.expect("\n"), self.finish(clone)), ("[(0, 1)]\n", 0))

    def test_only_the_sysctls_that_it_wrote_are_kept(self):
        self.config["linux"].update(readonlyPaths=[], sysctl={"kernel.msgmax": "100", "net.core.somaxconn": "1"})
        self.start("cd /proc/sys; echo 5 > net/core/somaxconn; echo ready; read line; "
                   "cat kernel/msgmax net/core/somaxconn")
        self.checkpoint()
        self.config["linux"]["sysctl"] = {"kernel.msgmax": "200", "net.core.somaxconn": "2"}
        self.assertEqual(self.output_of_clone("\n"), "200\n5\n")
        self.config["linux"]["readonlyPaths"] = ["/proc/sys"]
        self.refuse_restore("net.core.somaxconn", "Read-only")

    def on_terminal(self, rows, *arguments):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        termios.tcsetwinsize(master, (rows, 90))
        self.guest = self.enterContext(subprocess.Popen(["setsid", "--ctty", *self.bundle.command(*arguments, ID)],
                                                        cwd=self.bundle.path, stdin=slave, stdout=slave, stderr=slave))
        self.addCleanup(self.guest.kill)
        return master

    def test_the_console_moves_to_the_new_terminal(self):
        self.process["terminal"] = True
        self.set_script("trap 'exit 9' INT; trap 'echo resized' WINCH; echo ready; "
                        "while :; do read line && echo $line $(tty) $(stty size); done")
        master = self.on_terminal(30, "run")
        self.read_until(master, "ready")
        os.write(master, b"half")
        self.read_until(master, "half")
        self.checkpoint()
        master = self.on_terminal(40, "restore", "--image-path", self.image)
        self.read_until(master, "resized")
        os.write(master, b"way\r")
        self.read_until(master, "halfway /dev/pts/0 40 90")
        os.write(master, b"\x03")
        self.assertEqual(self.finish(self.guest), 9)
        self.process["terminal"] = False
        self.refuse_restore("had a terminal")

    def test_a_descriptor_from_exec_is_refused(self):
        self.start(COUNTER)
        self.succeed("exec", ID, "sh", "-c", "exec 3<&0; sleep 1000 >/dev/null 2>&1 &", input="")
        self.refuse_checkpoint("passed in by exec")
        self.count_to(1)
