#!/usr/bin/env python3
"""Has real programs from Debian do checked work in the sandbox. It must run as root.

Each folder under gallery/ is copied to /work, a bind mount, in a container of its own, whose root
is a throw-away overlay. The folder's work.sh or work.py must succeed there.
"""
import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from bundle import TIMEOUT_SECONDS, Bundle, bind

PROGRAMS = Path(__file__).resolve().parent / "gallery"
SUITE = "bookworm"

# Each program's packages, beyond Debian's essential ones.
QUICK = {
    "bash": "python3",
    "dpkg": "",
    "nginx": "nginx-light curl",
    "pip": "python3-pip python3-pytest python3-venv",
    "redis": "redis-server",
    "sqlite": "sqlite3",
    "strace": "strace",
    "tmux": "python3 tmux",
    "vim": "python3 vim",
}
ALL = QUICK | {
    "asan": "gcc libc6-dev",
    "chromium": "chromium python3",
    "gdb": "gcc gdb libc6-dev",
    "go": "golang-go",
    "java": "default-jdk-headless",
    "musl": "musl-tools",
    "node": "nodejs npm",
    "postgresql": "postgresql",
    "rust": "rustc",
}

DOCKER_CAPABILITIES = ("AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW "
                       "SETFCAP SETGID SETPCAP SETUID SYS_CHROOT")
ENVIRONMENT = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8", "TERM=xterm",
               "BASH_ENV=/gallery/checks.sh", "PYTHONPATH=/gallery"]

# Run in a mount namespace of its own, so that the mounts go with the container.
IN_OVERLAY = """
mount -t tmpfs tmpfs changes
mkdir changes/upper changes/work
mount -t overlay -o lowerdir=debian,upperdir=changes/upper,workdir=changes/work overlay rootfs
exec "$@"
"""


def debian_sources():
    """This machine's sources for the suite. With none, mmdebstrap chooses."""
    lines = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)",
         "Origin: Debian", "Identifier: Packages"], text=True).splitlines()
    return sorted({line for line in lines if f" {SUITE}" in line})


def debian_rootfs(cache, programs):
    """Builds it unless the cache has one with the same packages."""
    packages = ",".join(sorted({package for line in programs.values() for package in line.split()}))
    rootfs = cache / f"{SUITE}-{hashlib.sha256(packages.encode()).hexdigest()[:12]}"
    if not rootfs.exists():
        print(f"Building {rootfs}", flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        partial = rootfs.with_suffix(".partial")
        subprocess.run(["rm", "-rf", "--one-file-system", partial], check=True)
        subprocess.run(["unshare", "--mount", "mmdebstrap", "--quiet", "--variant=essential",
                        "--dpkgopt=force-unsafe-io", f"--include={packages}", SUITE, partial,
                        *debian_sources()], stdin=subprocess.DEVNULL, check=True)
        partial.rename(rootfs)
    return rootfs


def prepare(bundle, rootfs, name):
    work = shutil.copytree(PROGRAMS / name, bundle.path / "work")
    work.chmod(0o755)
    (bundle.path / "debian").symlink_to(rootfs)
    (bundle.path / "changes").mkdir()
    (bundle.path / "hosts").write_text("127.0.0.1 localhost box\n::1 localhost\n")
    command = ["python3", "work.py"] if (work / "work.py").exists() else ["bash", "work.sh"]
    bundle.config["process"].update(args=command, cwd="/work", env=ENVIRONMENT)
    bundle.config["mounts"] += [bind(work, "/work"), bind(PROGRAMS, "/gallery", "ro"),
                                bind(bundle.path / "hosts", "/etc/hosts")]
    bundle.grant(*(f"CAP_{capability}" for capability in DOCKER_CAPABILITIES.split()))
    bundle.save()


def run(runtime, options, rootfs, name):
    """Gives the exit status and the output."""
    with Bundle(runtime) as bundle, open(bundle.path / "output", "w+", errors="replace") as output:
        prepare(bundle, rootfs, name)
        status = subprocess.call(
            ["timeout", "--verbose", "--foreground", "--signal=KILL", str(TIMEOUT_SECONDS),
             "unshare", "--mount", "sh", "-ec", IN_OVERLAY, "sh",
             *bundle.command(*options, "run", bundle.path.name)],
            cwd=bundle.path, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        return status, output.read()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runtime", type=Path, help="runsc-c, or another OCI runtime to compare with")
    parser.add_argument("--cache", type=Path, required=True, help="where the Debian root file systems are kept")
    parser.add_argument("--quick", action="store_true", help="only the programs that need few packages")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the programs whose names match")
    parser.add_argument("--strace", type=Path, metavar="FILE", help="log the guests' system calls")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("the gallery makes containers, so it must run as root")
    programs = QUICK if arguments.quick else ALL
    names = sorted(name for name in programs if re.search(arguments.only, name))
    if not names:
        parser.error(f"no program matches {arguments.only!r}")
    options = ["--strace", "--debug-log", arguments.strace.resolve()] if arguments.strace else []
    rootfs = debian_rootfs(arguments.cache.resolve(), programs)
    failed = 0
    for name in names:
        start = time.monotonic()
        status, output = run(arguments.runtime.resolve(), options, rootfs, name)
        seconds = time.monotonic() - start
        print(f"FAILED {name}: status {status}\n{output}" if status else f"ok     {name} ({seconds:.1f} s)", flush=True)
        failed += status != 0
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
