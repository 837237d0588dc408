#!/usr/bin/env python3
"""Runs a syscall-compat program on the host, and in the sandbox with each kind of working directory."""
import argparse
import json
import subprocess
import sys
from pathlib import Path

from bundle import TIMEOUT_SECONDS, Bundle, bind, mount

PLACES = ("host", "tmpfs", "gofer", "overlay", "ptrace")  # the last is as "gofer", on that platform
FILE_PROGRAMS = ("attributes", "file_locks", "inotify", "names", "open_close", "path_walk", "read_write")
CAPABILITIES = ["CAP_" + name for name in """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
    NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG
    MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM
    BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE""".split()]


def introspect(build, what):
    return json.loads((build / "meson-info" / f"intro-{what}.json").read_text())


def compat_programs(build):
    """All that syscall-compat/ builds, but for the tool that writes the support table."""
    return [Path(target["filename"][0]) for target in introspect(build, "targets")
            if target["type"] == "executable" and target["name"] != "support_table"
            and Path(target["defined_in"]).parent.name == "syscall-compat"]


def make_work(bundle):
    work = bundle.path / "work"
    work.mkdir()
    work.chmod(0o755)
    return work


def prepare(bundle, work, program, place, cases):
    """Saves a config that runs the program, and gives the global options for the place."""
    inside = f"/bin/{program.name}"
    bundle.config["process"].update(args=[inside, *cases], cwd="/work")
    bundle.grant(*CAPABILITIES)
    bundle.config["mounts"].append(bind(program, inside, "ro"))
    if place != "overlay":
        bundle.config["mounts"].append(bind(work, "/work") if place != "tmpfs" else mount("/work", "tmpfs", "mode=755"))
    bundle.save()
    return {"overlay": ["--overlay"], "ptrace": ["--platform=ptrace"]}.get(place, [])


def run(runtime, program, place, cases=(), runtime_options=()):
    """Gives the finished process. Its output has an "ok CASE" or "not ok CASE" line for each case."""
    program = Path(program).resolve()
    with Bundle(runtime) as bundle:
        work = make_work(bundle)
        if place == "host":
            command = [program, *cases]
        else:
            command = bundle.command(*runtime_options, *prepare(bundle, work, program, place, cases),
                                     "run", "--bundle", bundle.path, "compat")
        return subprocess.run(["timeout", "--signal=KILL", str(TIMEOUT_SECONDS), *command], cwd=work,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace", check=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", help="such as build/runsc-c")
    parser.add_argument("program", help="such as build/syscall-compat/pipes")
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--place", action="append", choices=PLACES, help="default: all of them")
    parser.add_argument("--strace", metavar="FILE", help="log the guest's calls to FILE")
    arguments = parser.parse_args()
    options = ["--debug-log", Path(arguments.strace).resolve(), "--strace"] if arguments.strace else []
    failed = False
    for place in arguments.place or PLACES:
        done = run(Path(arguments.runtime).resolve(), arguments.program, place, arguments.cases, options)
        print(f"{done.stdout}{place}: {'passed' if done.returncode == 0 else f'FAILED ({done.returncode})'}",
              flush=True)
        failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
