"""A private machine for real container engines, with no route out.

    cd tests && python3 -B -m testbed RUNTIME COMMAND...

runs COMMAND as root in new namespaces and cgroups, and removes all that it leaves. The modules
`images` and `engines` are for use inside.
"""
import os
import subprocess
import time
from pathlib import Path

from bundle import TIMEOUT_SECONDS

NODE_ADDRESS = "10.77.0.1"
MARKER = Path("/run/testbed")
CGROUPS = Path("/sys/fs/cgroup")


def runtime():
    """The binary under test. Engines change much of a machine, so this fails outside the test bed."""
    if not MARKER.exists():
        raise RuntimeError("this must run in the test bed: python3 -m testbed RUNTIME COMMAND...")
    return os.environ["RUNSC_C"]


def run(*command, **options):
    """Gives the finished process, whatever its status."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_SECONDS} | options
    return subprocess.run([str(word) for word in command], check=False, **options)


def succeed(*command, **options):
    """Gives the output."""
    done = run(*command, **options)
    if done.returncode != 0:
        raise AssertionError(f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def wait_until(condition, what="it"):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"{what} never happened")
        time.sleep(0.05)
    return value
