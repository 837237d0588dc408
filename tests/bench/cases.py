"""What is measured. A case's `measure` gives a figure for each of its quantities."""
from dataclasses import dataclass

from bench.containers import Failure, idle, run

IDLE_COUNT = 10


@dataclass
class Job:
    """A script in jobs/, and all that it must print."""
    name: str
    title: str
    expected: str
    on_bind_mount: bool = False
    group: str = "jobs"
    repeats = 1

    def measure(self, runtime, copies=1, cores=None):
        script = f"/bench/jobs/{self.name.removesuffix('-bind')}.sh"
        outcome = run(runtime, ["sh", "-e", script], copies, cores=cores,
                      folder="/work" if self.on_bind_mount else "/srv")
        if outcome.output != f"{self.expected}\n" * copies:
            raise Failure(f"it printed {outcome.output!r}, not {self.expected!r}")
        return {"wall": outcome.wall, "processor": outcome.processor}


@dataclass
class Operation:
    """One of operations.c."""
    name: str
    title: str
    group = "operations"
    repeats = 1

    def measure(self, runtime):
        return {"wall": float(run(runtime, ["/programs/operations", self.name]).output)}


class Start:
    name = "start"
    title = "Start to exit of echo"
    group = "lifecycle"
    repeats = 7

    def measure(self, runtime):
        outcome = run(runtime, ["echo", "started"])
        if outcome.output != "started\n":
            raise Failure(f"it printed {outcome.output!r}")
        return {"wall": outcome.wall}


class Idle:
    name = "idle"
    title = f"An idle container, one of {IDLE_COUNT}"
    group = "lifecycle"
    repeats = 1

    def measure(self, runtime):
        _, memory, wake_ups = idle(runtime, IDLE_COUNT)
        return {"memory": memory, "wake-ups": wake_ups}


CASES = [
    Start(),
    Idle(),
    Operation("call", "umask"),
    Operation("stat", "stat"),
    Operation("read-file", "Open, read a page and close"),
    Operation("create-file", "Create, write a page and unlink"),
    Operation("map-small", "Map, touch and unmap four pages"),
    Operation("map-large", "Map, touch and unmap 16 MiB"),
    Operation("fork", "Fork, exit and wait"),
    Operation("fork-dirty", "Fork, dirty 16 MiB, exit and wait"),
    Operation("spawn", "posix_spawn and wait"),
    Operation("thread", "Create and join a thread"),
    Operation("futex", "Futex round trip"),
    Operation("signal", "Signal to self"),
    Operation("pipe-echo", "A byte through pipes and back"),
    Operation("pipe-block", "64 KiB through a pipe"),
    Operation("tcp-echo", "A byte through TCP and back"),
    Job("shell", "Shell pipelines", "500"),
    Job("python", "Python start-up", "36"),
    Job("venv", "python3 -m venv", "environment"),
    Job("venv-bind", "python3 -m venv, bind mount", "environment", on_bind_mount=True),
    Job("configure", "Tiny C programs", "30"),
    Job("git", "git commit and clone", " M linux/fs.h"),
    Job("git-bind", "git commit and clone, bind mount", " M linux/fs.h", on_bind_mount=True),
    Job("archive", "tar, diff and rm", "packages.tar"),
    Job("node", "Node file I/O", "1999000 2000"),
    Job("redis", "Redis requests", "10000"),
    Job("build", "C build, make -j2", "1"),
    Job("pytest", "pytest", "passed"),
    Job("npm", "npm install", "semver"),
    Job("postgresql", "PostgreSQL, initdb and pgbench", "2000|t"),
    Job("compute", "Pure computation (control)", "42000000", group="control"),
]
