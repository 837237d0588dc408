"""The jail of a running sandbox, seen from the host, and what happens when a part of it dies."""
import os
import signal
import subprocess
from pathlib import Path

from e2e.case import ID, WAIT_FOREVER, SandboxTest, descendants_of, is_alive, process_status

BUSY_GUESTS = "while :; do :; done & sleep 1000 & " + WAIT_FOREVER


class Jail(SandboxTest):
    def test_every_layer_is_on_for_the_sentry_and_its_stubs(self):
        self.run_in_background()
        sentry = self.host_process("sentry")
        for pid in [sentry, *descendants_of(sentry)]:
            for kind in ("user", "pid", "mnt", "net", "ipc", "uts"):
                self.assertNotEqual(os.readlink(f"/proc/{pid}/ns/{kind}"),
                                    os.readlink(f"/proc/{self.state()['pid']}/ns/{kind}"))
            self.assertEqual(os.listdir(f"/proc/{pid}/root"), [])
            self.assertTrue(os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY)
            self.assertRegex(Path(f"/proc/{pid}/limits").read_text(), "Max core file size +1 +1 ")
            for thread in os.listdir(f"/proc/{pid}/task"):
                status = process_status(thread)
                self.assertEqual((status["Seccomp"], status["NoNewPrivs"]), ("2", "1"))
                self.assertEqual(set(status["Uid"].split() + status["Gid"].split()), {"65534"})
                self.assertEqual({int(status[name], 16) for name in status if name.startswith("Cap")}, {0})

    def test_the_gofer_is_confined(self):
        self.run_in_background()
        gofer = self.host_process("gofer")
        status = process_status(gofer)
        self.assertEqual((status["Seccomp"], status["NoNewPrivs"]), ("2", "1"))
        self.assertNotEqual(os.readlink(f"/proc/{gofer}/ns/mnt"), os.readlink("/proc/self/ns/mnt"))
        self.assertFalse(Path(f"/proc/{gofer}/root{self.bundle.path}").exists())

    def test_the_sentry_has_no_directory_and_none_of_the_callers_secrets(self):
        self.set_script(WAIT_FOREVER)
        stray = os.open(self.bundle.path, os.O_RDONLY)
        self.addCleanup(os.close, stray)
        command = self.spawn("run", ID, env={"TOKEN": "hunter2"}, pass_fds=[stray])
        self.read_until(command.stdout.fileno(), "ready\n")
        sentry = Path(f"/proc/{self.host_process('sentry')}")
        self.assertNotIn(b"hunter2", (sentry / "environ").read_bytes())
        self.assertEqual([fd for fd in (sentry / "fd").iterdir() if fd.is_dir()], [])

    def assert_all_ends_with(self, choose_victim):
        command = self.run_in_background(BUSY_GUESTS)
        processes = descendants_of(command.pid)
        self.assertGreaterEqual(len(descendants_of(self.host_process("sentry"))), 3)
        os.kill(choose_victim(command), signal.SIGKILL)
        code = self.finish(command)
        self.wait_until(lambda: not any(map(is_alive, processes)))
        self.succeed("delete", "--force", ID)
        self.assert_nothing_left()
        return code

    def test_killing_the_sentry_leaves_no_guest(self):
        self.assertEqual(self.assert_all_ends_with(lambda _: self.host_process("sentry")), 137)

    def test_killing_the_gofer_leaves_no_guest(self):
        self.assertEqual(self.assert_all_ends_with(lambda _: self.host_process("gofer")), 137)

    def test_killing_the_stand_in_leaves_no_guest(self):
        self.assertEqual(self.assert_all_ends_with(lambda _: self.state()["pid"]), 137)

    def test_killing_the_command_leaves_no_guest(self):
        self.assert_all_ends_with(lambda command: command.pid)

    def test_a_crash_is_reported_as_the_runtimes(self):
        command = self.run_in_background()
        os.kill(self.host_process("gofer"), signal.SIGTRAP)
        self.assertEqual(self.finish(command), 125)
        self.assertIn(b"the Gofer died of signal 5", command.stderr.read())
        self.assert_nothing_left()

    def test_a_sentrys_crash_is_reported_with_its_stack(self):
        """The library that reads symbols must be the host's, not the image's."""
        for folder in "lib", "lib/x86_64-linux-gnu":
            (self.bundle.rootfs / folder).mkdir()
            (self.bundle.rootfs / folder / "libelf.so.1").write_text("not a library")
        command = self.run_in_background()
        os.kill(self.host_process("sentry"), signal.SIGSEGV)
        self.assertEqual(self.finish(command), 125)
        report = command.stderr.read().decode()
        if self.is_instrumented():
            self.assertIn("AddressSanitizer", report)
        else:
            self.assertRegex(report, r"(?s)Sentry: #\d+ \w+ \(runsc-c\+0x.*the Sentry died of signal 11\n\Z")
        self.assert_nothing_left()

    def expect_early_crash(self, pattern, *injections):
        """The Sentry alone calls pidfd_getfd, as it starts its platform. The leak checker cannot be traced."""
        self.set_script("true")
        done = subprocess.run(["strace", "-f", "-o", os.devnull, "--inject=pidfd_getfd:signal=SEGV", *injections,
                               "--env=LSAN_OPTIONS=detect_leaks=0", *self.bundle.command("run", ID)],
                              cwd=self.bundle.path, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "AddressSanitizer" if self.is_instrumented() else pattern)
        self.assert_nothing_left()

    def test_a_crash_during_the_start_is_reported(self):
        self.expect_early_crash(r"(?s)Sentry: #0 \w+ .*the Sentry died of signal 11\n\Z")

    def test_half_a_crash_report_is_not_lost(self):
        self.expect_early_crash(r"Sentry: #0 \w+ ", "--inject=pwritev2:signal=KILL:when=2")

    def test_a_stuck_sentry_can_be_killed(self):
        command = self.run_in_background()
        os.kill(self.host_process("sentry"), signal.SIGSTOP)
        self.succeed("kill", ID, "KILL")
        self.assertEqual(self.finish(command), 137)

    def test_nothing_runs_without_user_namespaces(self):
        """The limit is lowered in a user namespace of the test's own, not on the host."""
        self.set_script("touch /ran")
        script = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
        done = subprocess.run(["unshare", "--map-root-user", "sh", "-c", script, "-",
                               *self.bundle.command("run", ID)],
                              cwd=self.bundle.path, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"\Arunsc-c: .*Sentry's namespaces.*user.max_user_namespaces.*\n\Z")
        self.assertFalse((self.bundle.rootfs / "ran").exists())
        self.assert_nothing_left()

    def test_only_an_instrumented_binary_has_the_sanitizers_host_calls(self):
        binary = Path(self.runtime).read_bytes()
        self.assertEqual(b"with sanitizer calls" in binary, b"__asan_init" in binary)
