"""Times `runsc-c do -- true` beside bubblewrap, as a user who has no account. It must run as root."""
import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

USER = 61234
BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp true".split()


def milliseconds_of(command, environment):
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


def measure(runtime, home, rounds):
    """In a process of its own, which becomes the user. The two commands take turns."""
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    (home / "project").mkdir()
    os.chdir(home / "project")
    environment = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home), "PATH": "/usr/bin:/bin"}
    commands = BUBBLEWRAP, [runtime, "do", "--", "true"]
    times = [[milliseconds_of(command, environment) for command in commands] for _ in range(rounds)]
    theirs, ours = (statistics.median(column) for column in zip(*times))
    print(f"| bwrap | runsc-c do | Ratio |\n|---|---|---|\n| {theirs:.1f} ms | {ours:.1f} ms | {ours / theirs:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", help="such as build/runsc-c")
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="runsc-c-bench-", dir="/dev/shm") as home:
        os.chown(home, USER, USER)
        with tempfile.TemporaryDirectory(prefix="runsc-c-bench-") as programs:
            os.chmod(programs, 0o755)
            child = multiprocessing.Process(target=measure, args=(shutil.copy(arguments.runtime, programs),
                                                                  Path(home), arguments.rounds))
            child.start()
            child.join()
    return child.exitcode


if __name__ == "__main__":
    sys.exit(main())
