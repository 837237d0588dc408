"""podman, as root."""
import re
import urllib.request

from bundle import TIMEOUT_SECONDS
from engines.case import HOG, IDLE, NAME, EngineTest
from testbed import NODE_ADDRESS, wait_until
from testbed.engines import Podman
from testbed.images import BUSYBOX


class AsRoot(EngineTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = Podman()

    def test_run(self):
        done = self.run_script("uname -r; cat; exit 7", "-i", input="in")
        self.assertEqual(done.returncode, 7)
        self.assertRegex(done.stdout, r"runsc-c\nin\Z")
        self.use_shell("run", "--rm", "-it", "-e", "PS1=prompt>", BUSYBOX, "sh")

    def test_exit_codes_of_failures(self):
        for code, program in [(126, "/etc/passwd"), (127, "absent")]:
            self.assertEqual(self.engine.run("run", "--rm", BUSYBOX, program).returncode, code)
        self.assertEqual(self.run_script(f"exec {HOG}", "-m", "64m").returncode, 137)

    def test_exec_pause_stop_and_rm(self):
        self.start("-p", "8081:80", script=f"echo served >/tmp/index.html; httpd -h /tmp; {IDLE}")
        self.assertEqual(self.execute("id -un", "-u", "user"), "user\n")
        self.assertEqual(self.engine.run("exec", NAME, "absent").returncode, 127)
        self.use_shell("exec", "-it", "-e", "PS1=prompt>", NAME, "sh")
        self.engine.succeed("pause", NAME)
        self.engine.succeed("unpause", NAME)
        with urllib.request.urlopen(f"http://{NODE_ADDRESS}:8081/", timeout=TIMEOUT_SECONDS) as answer:
            self.assertEqual(answer.read(), b"served\n")
        self.engine.succeed("stop", NAME)
        self.assertEqual(self.state()["ExitCode"], 3)
        self.engine.succeed("rm", NAME)
        self.assertEqual(self.engine.succeed("ps", "--all", "--quiet"), "")

    def test_top(self):
        self.start(script="sleep 1000 & echo ready; wait")
        wait_until(lambda: re.search(r"1 sh\n +2 sleep\n", self.engine.succeed("top", NAME, "-o", "pid,comm")))

    def test_a_read_only_root_has_scratch_folders(self):
        self.assertEqual(self.output_of("touch /tmp/a /run/a /etc/a; ls /etc/passwd; touch /a 2>&1; true",
                                        "--read-only", "--tmpfs", "/etc"),
                         "/etc/passwd\ntouch: /a: Read-only file system\n")

    def test_privileged_and_systemd_mode(self):
        self.assertEqual(self.output_of("hostname other; find /dev -type b; hostname", "--privileged"), "other\n")
        self.assertEqual(self.output_of("touch /run/a /var/log/journal/a", "--systemd", "always"), "")
