"""A guest that takes all of something, and a host that runs out of it."""
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from bundle import TIMEOUT_SECONDS, bind
from e2e.case import ID, SandboxTest, process_status

MEBIBYTE = 1 << 20


def anonymous_bytes(pid):
    return int(process_status(pid)["RssAnon"].split()[0]) * 1024


class ExhaustionTest(SandboxTest):
    def setUp(self):
        super().setUp()
        shutil.copy(self.runtime.parent / "tests/guests/hog", self.bundle.rootfs / "bin")
        self.process["cwd"] = "/tmp"


class Hogs(ExhaustionTest):
    def setUp(self):
        super().setUp()
        self.config["linux"]["cgroupsPath"] = self.bundle.path.name
        self.resources = self.config["linux"]["resources"] = {"memory": {"limit": 128 * MEBIBYTE}}

    def limit(self, kind, value):
        self.process["rlimits"] = [{"type": f"RLIMIT_{kind}", "soft": value, "hard": value}]

    def make_room_for_the_sanitizer(self):
        """Raises the host's limit, and leaves the Sentry's budget as it is."""
        for folder, _, files in os.walk("/sys/fs/cgroup"):
            for name in {"memory.max", "memory.limit_in_bytes"}.intersection(files):
                if folder.endswith(self.bundle.path.name):
                    Path(folder, name).write_text(str(2048 * MEBIBYTE))

    def assert_refused(self, what, *errors, script="echo answered | cat"):
        """Gives how many the hog got. The sandbox must answer while it holds them."""
        command = self.run_in_background(f"trap 'exit 9' TERM; echo ready; read line; exec 3<&0; hog {what} <&3 & wait")
        if self.is_instrumented():
            self.make_room_for_the_sanitizer()
        os.write(command.stdin.fileno(), b"\n")
        error, count = self.read_until(command.stdout.fileno(), "\n").split()
        self.assertIn(error, errors)
        self.assertIn("hog", self.succeed("ps", ID))
        self.assertEqual(self.succeed("exec", ID, "sh", "-c", script), "answered\n")
        self.succeed("kill", ID, "TERM")
        self.assertEqual(self.finish(command), 9)
        return int(count)

    def test_a_fork_bomb(self):
        self.resources["pids"] = {"limit": 20}
        self.assertEqual(self.assert_refused("processes", "EAGAIN", script="echo answered"), 18)

    def test_a_descriptor_flood(self):
        self.limit("NOFILE", 1000)
        self.assertIn(self.assert_refused("descriptors", "EMFILE"), range(990, 1000))

    def test_timers_and_queued_signals(self):
        self.limit("SIGPENDING", 100)
        self.assertEqual(self.assert_refused("timers", "EAGAIN"), 100)
        self.assertEqual(self.assert_refused("signals", "EAGAIN"), 100)

    def test_watchers(self):
        self.limit("NOFILE", 2000)
        self.assertEqual(self.assert_refused("watchers", "EMFILE"), 1024)

    def test_a_tmpfs_that_is_larger_than_memory(self):
        self.config["mounts"][-1]["options"] += ["size=1g", "nr_inodes=0"]
        self.assertGreater(self.assert_refused("bytes", "ENOSPC"), 1000)

    def test_tmpfs_inodes_and_deep_nesting(self):
        self.config["mounts"][-1]["options"] += ["nr_inodes=5000"]
        self.assertIn(self.assert_refused("levels", "ENOSPC"), range(4990, 5000))

    def test_socket_buffers(self):
        self.limit("NOFILE", 20000)
        self.assert_refused("sockets", "ENOMEM", "ENOBUFS")


class Bursts(ExhaustionTest):
    def test_the_sentrys_memory_goes_back_to_where_it_began(self):
        """A sanitizer keeps freed memory on purpose."""
        self.config["mounts"][-1]["options"] += ["nr_inodes=8000"]
        self.run_in_background()
        sentry = self.host_process("sentry")
        began = anonymous_bytes(sentry)
        self.succeed("exec", ID, "sh", "-c", "hog folders")
        self.assertGreater(anonymous_bytes(sentry), began + 6 * MEBIBYTE)
        self.succeed("exec", ID, "sh", "-c", "rm -r /tmp/*")
        if not self.is_instrumented():
            self.wait_until(lambda: anonymous_bytes(sentry) < began + 3 * MEBIBYTE)


class Host(ExhaustionTest):
    def test_a_full_disk_gives_errors_until_there_is_room(self):
        volume = self.bundle.path / "volume"
        volume.mkdir()
        self.config["mounts"].append(bind(volume, "/volume"))
        self.set_script("cd /volume; hog bytes; hog folders; rm -r *; echo room >file; cat file")
        script = 'busybox mount -t tmpfs -o size=1m,nr_inodes=9 disk volume && "$@"'
        done = subprocess.run(["unshare", "--mount", "sh", "-c", script, "-", *self.bundle.command("run", ID)],
                              cwd=self.bundle.path, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              timeout=TIMEOUT_SECONDS, check=False)
        self.assertEqual((done.stdout, done.stderr), ("ENOSPC 16\nENOSPC 7\nroom\n", ""))

    def test_the_hosts_descriptor_limit_gives_errors_until_some_are_closed(self):
        self.process["cwd"] = "/files"
        for part, what, errors in (("gofer", "open-files", "E[MN]FILE"), ("sentry", "open-files", "ENFILE"),
                                   ("sentry", "processes", "EAGAIN|ENOMEM")):
            with self.subTest(part=part, what=what):
                command = self.run_in_background(f"echo ready; read line; exec hog {what}")
                resource.prlimit(self.host_process(part), resource.RLIMIT_NOFILE, (100, 100))
                output, _ = command.communicate(b"\n", TIMEOUT_SECONDS)
                self.assertRegex(output.decode(), rf"\A({errors}) \d\d\n\Z")
                self.assertEqual(command.returncode, 0)

    def test_a_sandbox_whose_gofer_is_stuck_answers_and_can_be_killed(self):
        command = self.run_in_background("echo ready; read line; for n in 1 2 3 4 5 6 7 8; do true >/$n & done;"
                                         "echo stuck; read line; echo alive; wait")
        os.kill(self.host_process("gofer"), signal.SIGSTOP)
        os.write(command.stdin.fileno(), b"\n\n")
        self.read_until(command.stdout.fileno(), "alive\n")
        self.assertIn("sh", self.succeed("ps", ID))
        self.succeed("kill", ID, "KILL")
        self.assertEqual(self.finish(command), 137)
        self.assert_nothing_left()
