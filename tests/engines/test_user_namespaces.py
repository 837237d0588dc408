"""Rootless podman, and Docker's userns-remap. Their accounts exist only in the test bed's /etc."""
import os
import shutil
import stat
import urllib.request
from pathlib import Path

from bundle import TIMEOUT_SECONDS
from e2e.test_rootless import AS_USER, RANGE, USER, owner_of
from engines.case import IDLE, NAME, EngineTest
from testbed import runtime, succeed
from testbed.engines import Docker, Engine
from testbed.images import BUSYBOX, busybox_image


def add_account():
    runtime()
    for name, line in {"passwd": f"x:{USER}:{USER}::/var/lib/tester:/bin/sh", "group": f"x:{USER}:",
                       "subuid": f"{RANGE}:65536", "subgid": f"{RANGE}:65536"}.items():
        with Path("/etc", name).open("a+") as file:
            file.seek(0)
            if "tester:" not in file.read():
                file.write(f"tester:{line}\n")


class RootlessPodman(Engine):
    def __init__(self):
        add_account()
        home, session = Path("/var/lib/tester"), Path(f"/run/user/{USER}")
        for folder in home, session:
            folder.mkdir(0o700, parents=True)
            os.chown(folder, USER, USER)
        for name in ("runsc-c", "runsc-c-proxy"):
            shutil.copy(Path(runtime()).with_name(name), home)
        # slirp4netns needs this open to all, as udev makes it; a host without udev may not.
        os.mknod(home / "tun", stat.S_IFCHR, os.stat("/dev/net/tun").st_rdev)
        (home / "tun").chmod(0o666)
        succeed("mount", "--bind", home / "tun", "/dev/net/tun")
        self.state_root = session / "runsc-c"
        self.command = [*AS_USER, "env", f"--chdir={home}", f"HOME={home}", f"XDG_RUNTIME_DIR={session}", "podman",
                        "--runtime", home / "runsc-c", "--cgroup-manager=cgroupfs", "--events-backend=file"]
        self.succeed("load", "--input", busybox_image())


class Rootless(EngineTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = RootlessPodman()

    def test_run(self):
        done = self.run_script("uname -r; id -u; cat; exit 7", "-i", input="in")
        self.assertEqual(done.returncode, 7, done.stderr)
        self.assertRegex(done.stdout, r"runsc-c\n0\nin\Z")
        self.use_shell("run", "--rm", "-it", "-e", "PS1=prompt>", BUSYBOX, "sh")

    def test_a_pod(self):
        self.engine.succeed("pod", "create", "--name", "pod", "--share", "ipc,net,uts,pid", "--infra-image", BUSYBOX,
                            "--infra-command", "sleep 10000")
        self.addCleanup(self.engine.run, "pod", "rm", "--force", "--time", "0", "pod")
        self.assertEqual(self.output_of("hostname; cat /proc/1/comm", "--pod", "pod"), "pod\nsleep\n")

    def test_owners_in_a_volume(self):
        self.folder.chmod(0o777)
        volume = ("-v", f"{self.folder}:/volume")
        self.output_of("cd /volume; touch own other; chown 5:5 other", *volume)
        self.assertEqual(self.output_of("touch /volume/kept; id -u", "--userns=keep-id", *volume), f"{USER}\n")
        self.assertEqual([owner_of(self.folder / name)[0] for name in ("own", "other", "kept")],
                         [USER, RANGE + 4, USER])

    def test_exec_stop_and_rm(self):
        self.start("-p", "127.0.0.1:8082:80", script=f"echo served >/tmp/index.html; httpd -h /tmp; {IDLE}")
        self.assertEqual(len(list(self.engine.state_root.iterdir())), 1)
        self.assertEqual(self.execute("id -un", "-u", "user"), "user\n")
        with urllib.request.urlopen("http://127.0.0.1:8082/", timeout=TIMEOUT_SECONDS) as answer:
            self.assertEqual(answer.read(), b"served\n")
        self.engine.succeed("stop", NAME)
        self.assertEqual(self.state()["ExitCode"], 3)
        self.engine.succeed("rm", NAME)
        self.assertEqual(list(self.engine.state_root.iterdir()), [])


class Remapped(EngineTest):
    @classmethod
    def setUpClass(cls):
        add_account()
        cls.engine = cls.enterClassContext(Docker({"userns-remap": "tester"}))

    def test_containers_share_a_network_and_own_files_as_the_range(self):
        self.folder.chmod(0o777)
        self.start("-m", "128m", "-v", f"{self.folder}:/volume",
                   script=f"echo served >/volume/index.html; httpd -h /volume; {IDLE}")
        self.assertEqual(owner_of(self.folder / "index.html"), (RANGE, RANGE))
        self.assertEqual(self.execute("id -u; stat -c %u /etc/passwd"), "0\n0\n")
        self.assertEqual(self.output_of("wget -qO- http://127.0.0.1/", f"--network=container:{NAME}"), "served\n")
        self.engine.succeed("stop", NAME)
        self.assertEqual(self.state()["ExitCode"], 3)
