#!/usr/bin/env python3
"""Runs stress-ng's stressors with --verify, one after another, in one memory-limited sandbox."""
import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from bundle import Bundle, bind
from e2e.case import ID, children_of, process_status

MEBIBYTE = 1 << 20
MEMORY_LIMIT = 1024 * MEBIBYTE
RESIDENT_GROWTH_MAX = 12 * MEBIBYTE  # pages that the allocator keeps
OBJECT_GROWTH_MAX = MEBIBYTE  # the names that stay cached even when memory is short
HANG_SECONDS = 300  # after its time, `resources` can still have millions of calls to make
SETTLING_SECONDS = 5

PROCESSES = """affinity clone daemon exec exit-group fork forkheavy futex kill mq msg mutex nanosleep nice pidfd prctl
    pthread ptrace pty race-sched resched rlimit schedpolicy sem sem-sysv session sleep spawn switch vfork vforkmany
    wait yield zombie"""
MEMORY = """bad-altstack bigheap brk dev-shm env fault madvise malloc membarrier memfd mincore mlock mmap
    mmapaddr mmapfixed mmapfork mmapmany mprotect mremap msync msyncmany munmap pagemove resources rmap seal shm
    shm-sysv stack stackmmap tlb-shootdown tmpfs vm vm-addr vm-rw vm-segv"""
FILES = """access aiol chdir chmod chown close copy-file dentry dir dirdeep dirmany dnotify dup fallocate fcntl filename
    flock fpunch fsize fstat getdent hdd inotify iomix lease link locka lockf lockofd mknod open procfs rename seek
    symlink sync-file touch utime xattr"""
PIPES = "eventfd fifo pipe pipeherd poll ring-pipe sendfile splice tee vm-splice"
SOCKETS = "epoll netdev sock sockabuse sockdiag sockfd sockmany sockpair udp"
SIGNALS = """alarm clock hrtimers itimer sigabrt sigchld sigfd sigfpe sigio signal signest sigpending sigpipe sigq sigrt
    sigsegv sigsuspend sigtrap timer timerfd"""

# /tmp is a tmpfs, and the Gofer serves /volume.
RUNS = [(name, "/tmp") for name in " ".join((PROCESSES, MEMORY, FILES, PIPES, SOCKETS, SIGNALS)).split()]
RUNS += [(name, "/volume") for name in FILES.split()]
OPTIONS = {"exec": ["--exec-max", "64"], "hdd": ["--hdd-bytes", "64m"], "iomix": ["--iomix-bytes", "64m"],
           "fallocate": ["--fallocate-bytes", "64m"]}


def start_sandbox(bundle):
    volume = bundle.path / "volume"
    volume.mkdir()
    volume.chmod(0o777)
    for name in "bin", "lib", "lib64":
        (bundle.rootfs / name).symlink_to(f"usr/{name}")
    (bundle.rootfs / "etc").mkdir()
    (bundle.rootfs / "etc/mtab").symlink_to("/proc/self/mounts")
    bundle.config["mounts"] += [bind("/usr", "/usr", "ro"), bind(volume, "/volume")]
    bundle.config["process"].update(args=["perl", "-e", "$SIG{CHLD} = 'IGNORE'; <STDIN>"],
                                    user={"uid": 1000, "gid": 1000},
                                    rlimits=[{"type": "RLIMIT_NOFILE", "soft": 4096, "hard": 4096}])
    bundle.config["linux"].update(cgroupsPath=bundle.path.name, resources={
        "memory": {"limit": MEMORY_LIMIT, "swap": MEMORY_LIMIT}, "pids": {"limit": 512}})
    bundle.save()
    lifeline, _ = os.pipe()  # the container ends with this process, however that does
    subprocess.run(bundle.command("--log", bundle.path / "log", "run", "--detach", ID), cwd=bundle.path,
                   stdin=lifeline, check=True)
    stand_in = json.loads(subprocess.check_output(bundle.command("state", ID)))["pid"]
    return next(pid for pid in children_of(stand_in) if process_status(pid)["Name"] == "runsc-c-sentry")


def memory_of(sentry):
    return int(process_status(sentry)["RssAnon"].split()[0]) * 1024


def objects_of(sentry):
    """The bytes in live objects, which is `live_bytes` of platform/base/heap.c."""
    symbols = subprocess.check_output(["nm", f"/proc/{sentry}/exe"], text=True)
    base = int(Path(f"/proc/{sentry}/maps").read_text().partition("-")[0], 16)
    with open(f"/proc/{sentry}/mem", "rb", 0) as memory:
        memory.seek(base + int(re.search(r"^(\w+) b live_bytes\b", symbols, re.M)[1], 16))
        return int.from_bytes(memory.read(8), "little")


def shed_cached_names(bundle):
    """A filesystem's cache shrinks when it is used while half of the memory is taken; its table, at a new name."""
    script = (f"head -c {MEMORY_LIMIT // 2} /dev/zero >/tmp/ballast && ls /volume /usr && "
              "test ! -e /volume/new-name && rm /tmp/ballast")
    subprocess.run(bundle.command("exec", ID, "sh", "-c", script), stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL, check=True)


def stress(bundle, name, place, seconds):
    """Gives what is wrong, or nothing. A stressor that skips itself counts as wrong."""
    command = bundle.command("exec", "--cwd", place, ID, "stress-ng", f"--{name}", 1, *OPTIONS.get(name, []),
                             "--verify", "--timeout", seconds)
    output = bundle.path / "output"
    with output.open("w") as file:
        try:
            code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file,
                                   timeout=seconds + HANG_SECONDS)
        except subprocess.TimeoutExpired:
            code = "none, as it hung"
    text = output.read_text(errors="replace")
    subprocess.run(bundle.command("exec", ID, "sh", "-c", "kill -KILL -1; rm -rf /tmp/* /volume/* /dev/shm/*"),
                   stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return f"exit status {code}\n{text[:2000]}" if code or re.search("fail|skip", text) else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", type=Path)
    parser.add_argument("--time", type=int, default=1200, metavar="SECONDS", help="in all; each gets at least 1")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run those whose 'NAME PLACE' matches")
    arguments = parser.parse_args()
    runs = [run for run in RUNS if re.search(arguments.only, " ".join(run))]
    failures = 0
    for number in signal.SIGHUP, signal.SIGTERM:  # so that the bundle is closed
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with Bundle(arguments.runtime.resolve()) as bundle:
        sentry = start_sandbox(bundle)
        began, objects_began = memory_of(sentry), objects_of(sentry)
        for name, place in runs:
            problem = stress(bundle, name, place, max(-(-arguments.time // len(runs)), 1))
            failures += bool(problem)
            if problem:
                print(f"FAILED {name} {place}: {problem}", flush=True)
            if not Path(f"/proc/{sentry}").exists():
                sys.exit(f"the sandbox died\n{(bundle.path / 'log').read_text()}")
            if not problem:
                print(f"ok     {name:12} {place:7} {memory_of(sentry) >> 10:6} KiB", flush=True)
        shed_cached_names(bundle)
        time.sleep(SETTLING_SECONDS)
        ended, objects_ended = memory_of(sentry), objects_of(sentry)
    print(f"{failures} of {len(runs)} failed; the Sentry's objects went from {objects_began >> 10} to "
          f"{objects_ended >> 10} KiB, and its resident memory from {began >> 10} to {ended >> 10} KiB")
    return int(failures > 0 or not runs or objects_ended > objects_began + OBJECT_GROWTH_MAX
               or ended > began + RESIDENT_GROWTH_MAX)


if __name__ == "__main__":
    sys.exit(main())
