#!/usr/bin/env python3
"""Builds a clone of the last commit, and tests what `make install` and `make deb` give. It must run as root.

The clone is deleted first, and the installations are made in the test bed, over a private /usr.
"""
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent


def main():
    with tempfile.TemporaryDirectory(prefix="runsc-c-install-") as name:
        scratch, clone = Path(name), Path(name, "clone")
        sender = f"git -c safe.directory={TESTS.parent}/.git upload-pack"  # The checkout need not be root's.
        subprocess.run(["git", "clone", "--quiet", "--upload-pack", sender, TESTS.parent.as_uri(), clone], check=True)
        subprocess.run(["make", "-C", clone, "install", "deb", f"DESTDIR={scratch}/files"], check=True)
        shutil.copy(*clone.glob("build/*.deb"), scratch / "package.deb")
        shutil.copy(clone / "Makefile", scratch)
        shutil.rmtree(clone)
        shutil.copytree("/var/lib/dpkg", scratch / "dpkg")
        return subprocess.run([sys.executable, "-B", "-m", "testbed", scratch / "files/usr/local/bin/runsc-c",
                               "env", f"BUILT={scratch}", "python3", "-m", "unittest", "-v", "engines.installed"],
                              cwd=TESTS, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
