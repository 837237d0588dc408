"""The containers that the benchmarks run in, and what the host sees of their cost."""
import contextlib
import ctypes
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bundle import Bundle, bind
from run_gallery import DOCKER_CAPABILITIES

TIMEOUT_SECONDS = 600
DESCRIPTOR_LIMIT = 16384
PERIOD_MICROSECONDS = 100000
ENVIRONMENT = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8"]
CLONE_NEWNS = 0x20000
PR_SET_CHILD_SUBREAPER = 36


class Failure(Exception):
    """A container failed, or its output was wrong."""


@dataclass
class Guest:
    """What every container is given."""
    rootfs: Path
    mounts: dict  # read-only; the source for each destination


@dataclass
class Outcome:
    output: str
    wall: float
    processor: float  # of the whole machine


def isolate():
    """Keeps this process's mounts from the host, and detached containers among its descendants."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS) or libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)


def busy_seconds():
    with open("/proc/stat") as file:
        ticks = [int(word) for word in file.readline().split()[1:8]]
    idle, waiting = ticks[3:5]
    return (sum(ticks) - idle - waiting) / os.sysconf("SC_CLK_TCK")


def time_commands(commands):
    """Runs them at once. The output is what they all wrote."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        processor, wall = busy_seconds(), time.perf_counter()
        children = [subprocess.Popen(["timeout", "--foreground", "--signal=KILL", str(TIMEOUT_SECONDS), *command],
                                     stdin=subprocess.DEVNULL, stdout=output, stderr=errors) for command in commands]
        statuses = [child.wait() for child in children]
        wall, processor = time.perf_counter() - wall, busy_seconds() - processor
        output.seek(0)
        errors.seek(0)
        if any(statuses):
            raise Failure(f"status {max(statuses, key=abs)}\n{output.read()}{errors.read()}")
        return Outcome(output.read(), wall, processor)


class Runtime:
    """An OCI runtime, called directly. As under Docker, each root is a fresh overlay, and /work is a bind mount."""

    def __init__(self, command, guest):
        self.command = command
        self.guest = guest

    def configure(self, bundle, arguments, folder, cores):
        config = bundle.config
        limit = {"type": "RLIMIT_NOFILE", "soft": DESCRIPTOR_LIMIT, "hard": DESCRIPTOR_LIMIT}
        config["process"].update(args=arguments, cwd=folder, env=ENVIRONMENT, rlimits=[limit])
        config["mounts"] = [mount for mount in config["mounts"] if mount["destination"] != "/tmp"]
        config["mounts"].append(bind(bundle.path / "work", "/work"))
        config["mounts"] += [bind(source, destination, "ro") for destination, source in self.guest.mounts.items()]
        if cores:
            config["linux"]["resources"] = {"cpu": {"quota": int(cores * PERIOD_MICROSECONDS),
                                                    "period": PERIOD_MICROSECONDS}}
        bundle.grant(*(f"CAP_{capability}" for capability in DOCKER_CAPABILITIES.split()))
        bundle.save()

    @contextlib.contextmanager
    def container(self, arguments, folder="/srv", cores=None, detach=False):
        """Gives the command that runs it."""
        with Bundle(*self.command) as bundle:
            for name in "upper", "scratch", "work":
                (bundle.path / name).mkdir(0o755)
            self.configure(bundle, arguments, folder, cores)
            layers = f"lowerdir={self.guest.rootfs},upperdir={bundle.path}/upper,workdir={bundle.path}/scratch"
            subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", bundle.rootfs], check=True)
            try:
                yield bundle.command("run", *["--detach"] * detach, "--bundle", bundle.path, bundle.path.name)
            finally:
                subprocess.run(["umount", "--lazy", bundle.rootfs], check=True)


def run(runtime, arguments, copies=1, **options):
    with contextlib.ExitStack() as stack:
        return time_commands([stack.enter_context(runtime.container(arguments, **options)) for _ in range(copies)])


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield child
            yield from descendants(child)


def sum_fields(paths, *names):
    return sum(int(line.split()[1]) for path in paths for line in path.read_text().splitlines()
               if line.startswith(names))


def count_switches(pids):
    threads = [status for pid in pids for status in Path(f"/proc/{pid}/task").glob("*/status")]
    return sum_fields(threads, "voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:")


def reap_orphans():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def idle(runtime, count, seconds=1.0):
    """Gives, for each of that many containers: seconds to start, bytes of PSS, and wake-ups in a second."""
    with contextlib.ExitStack() as stack:
        stack.callback(reap_orphans)
        starting = 0.0
        for _ in range(count):
            command = stack.enter_context(runtime.container(["sleep", "infinity"], detach=True))
            starting += time_commands([command]).wall
        time.sleep(seconds)
        reap_orphans()
        pids = list(descendants(os.getpid()))
        switches = count_switches(pids)
        time.sleep(seconds)
        switches = count_switches(pids) - switches
        memory = sum_fields((Path(f"/proc/{pid}/smaps_rollup") for pid in pids), "Pss:") * 1024
        return starting / count, memory / count, switches / seconds / count
