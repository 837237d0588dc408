#!/usr/bin/env python3
"""Runs the tests under qemu/ on Debian's kernel, with systemd and cgroup v2. It must run as root.

The machine is emulated and has no network. Its disk is cached, and forgets what a run writes.
"""
import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from run_gallery import debian_rootfs

TESTS = Path(__file__).resolve().parent
PACKAGES = "busybox-static dbus-user-session libcjson1 libseccomp2 python3 systemd"
SUCCESS = "the machine's tests passed"
TIMEOUT_SECONDS = 1200

# The runtime and the tests come on a second disk, which is a tar archive.
START = "#!/bin/sh\ntar -C /opt -xf /dev/nvme0n2 && exec sh /opt/run >/dev/ttyS0 2>&1\n"
RUN = """
echo 'tester:x:61234:61234::/tmp:/bin/sh' >>/etc/passwd
echo 'tester:x:61234:' >>/etc/group
echo 'tester:*:1::::::' >>/etc/shadow
echo "Linux $(uname -r)"
cd /opt/tests && RUNSC_C=/opt/runsc-c python3 -B -m unittest -v -k '{only}' qemu.cgroups && echo "{success}" ||
    journalctl --no-pager --priority=warning --lines=20
"""


def fetch_kernel(folder):
    """This one has its disk's drivers built in, so it needs no initial ramdisk."""
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-cloud-amd64"], text=True)
    package = re.search(r"Depends: (linux-image-\S+)", depends)[1]
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o777)  # apt downloads as a user of its own
        subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), f"{scratch}/files"], check=True)
        shutil.move(*Path(scratch).glob("files/boot/vmlinuz-*"), folder / "kernel")


def machine_files(cache):
    """Gives the folder with the kernel and the disk."""
    rootfs = debian_rootfs(cache, {"machine": PACKAGES})
    folder = rootfs.with_suffix(".machine")
    if not (folder / "disk").exists():
        folder.mkdir(exist_ok=True)
        fetch_kernel(folder)
        (rootfs / "start").write_text(START)
        (rootfs / "start").chmod(0o755)
        subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-d", rootfs, folder / "partial", "1G"], check=True,
                       stdout=subprocess.DEVNULL)
        (folder / "partial").rename(folder / "disk")
    return folder


def pack(scratch, runtime, only):
    (scratch / "run").write_text(RUN.format(only=only.replace("'", ""), success=SUCCESS))
    with tarfile.open(scratch / "payload", "w") as archive:
        archive.add(scratch / "run", "run")
        for name in ("runsc-c", "runsc-c-proxy"):
            archive.add(runtime.with_name(name), name)
        for name in ("bundle.py", "e2e", "qemu"):
            archive.add(TESTS / name, f"tests/{name}")
    return scratch / "payload"


def boot(folder, payload):
    """Gives whether the tests passed. The emulator's SMAP faults in the kernel's own copies."""
    arguments = ("root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd console=ttyS0 loglevel=1 panic=-1 "
                 "mitigations=off systemd.show_status=error systemd.firstboot=off systemd.run=/start "
                 "systemd.run_success_action=poweroff-immediate systemd.run_failure_action=poweroff-immediate")
    command = ["timeout", "--foreground", str(TIMEOUT_SECONDS), "qemu-system-x86_64", "-accel", "tcg",
               "-cpu", "max,smap=off", "-smp", "2", "-m", "1024", "-nodefaults", "-display", "none", "-no-reboot",
               "-serial", "stdio", "-kernel", folder / "kernel", "-append", arguments, "-device", "nvme,serial=1"]
    for index, disk in enumerate([folder / "disk", payload]):
        command += ["-drive", f"file={disk},format=raw,snapshot=on,if=none,id=disk{index}",
                    "-device", f"nvme-ns,drive=disk{index}"]
    passed = False
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as machine:
        for line in machine.stdout:
            print(line, end="", flush=True)
            passed |= line.strip() == SUCCESS
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="where to keep the machine's disk")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the tests whose names have it")
    arguments = parser.parse_args()
    folder = machine_files(arguments.cache)
    with tempfile.TemporaryDirectory(prefix="runsc-c-qemu-") as scratch:
        return int(not boot(folder, pack(Path(scratch), arguments.runtime.resolve(), arguments.only)))


if __name__ == "__main__":
    sys.exit(main())
