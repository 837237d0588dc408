"""The runtime as it is installed; run_install.py builds it, in the folder BUILT."""
import json
import os
import shutil
import signal
import tempfile
import unittest
from pathlib import Path

from bundle import Bundle
from testbed import runtime, succeed, wait_until
from testbed.engines import Docker
from testbed.images import BUSYBOX


class Installed(unittest.TestCase):
    def setUp(self):
        runtime()
        self.built = Path(os.environ["BUILT"])
        changes = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/run")))
        for name in ("upper", "work"):
            (changes / name).mkdir()
        succeed("mount", "-t", "overlay", "-o", f"lowerdir=/usr,upperdir={changes}/upper,workdir={changes}/work",
                "overlay", "/usr")
        self.addCleanup(succeed, "umount", "--lazy", "/usr")
        self.changes = changes / "upper"

    def use(self, prefix):
        program = prefix / "bin/runsc-c"
        self.assertRegex(succeed(program, "check"), f"ok +egress policies +use {program}-proxy")
        self.assertEqual(len(list(prefix.glob("share/man/man1/runsc-c.1*"))), 1)
        with Bundle(program) as bundle:
            bundle.install_busybox()
            bundle.config["process"]["args"] = ["uname", "-r"]
            bundle.save()
            self.assertIn("runsc-c", succeed(*bundle.command("run", "--bundle", bundle.path, "box")))
        with Docker({"runtimes": {}, "default-runtime": "runc"}) as docker:
            succeed(program, "install")
            docker.daemon.send_signal(signal.SIGHUP)
            wait_until(lambda: str(program) in docker.succeed("info", "--format", "{{.Runtimes}}"), "the reload")
            self.assertIn("runsc-c", docker.succeed("run", "--rm", "--runtime=runsc-c", BUSYBOX, "uname", "-r"))
            succeed(program, "uninstall")
            self.assertNotIn("runtimes", json.loads(docker.config.read_text()))

    def files_left(self):
        return list(self.changes.rglob("*runsc-c*"))

    def test_the_package(self):
        shutil.copytree(self.built / "dpkg", "/var/lib/dpkg")
        succeed("dpkg", "--no-triggers", "--install", self.built / "package.deb")
        self.use(Path("/usr"))
        succeed("dpkg", "--no-triggers", "--purge", "runsc-c")
        self.assertEqual(self.files_left(), [])

    def test_make_install(self):
        succeed("cp", "-r", self.built / "files/usr/local", "/usr")
        self.use(Path("/usr/local"))
        succeed("make", "-C", self.built, "uninstall")
        self.assertEqual(self.files_left(), [])
