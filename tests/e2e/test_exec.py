"""More processes in a running container: exec and ps."""
import json
import signal

from e2e.case import ID, WAIT_FOREVER, SandboxTest, descendants_of


class Exec(SandboxTest):
    def setUp(self):
        super().setUp()
        self.process["env"] += ["KEPT=yes", "CHANGED=no"]
        self.container = self.run_in_background("echo shared >/tmp/file; " + WAIT_FOREVER)

    def exec_in_background(self, script, *options):
        command = self.spawn("exec", *options, ID, "sh", "-c", script)
        self.read_until(command.stdout.fileno(), "ready\n")
        return command

    def test_status_and_streams(self):
        done = self.runsc("exec", ID, "sh", "-c", "cat /tmp/file -; echo error >&2; exit 4", input="in\n")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (4, "shared\nin\n", "error\n"))
        self.assertEqual(self.runsc("exec", ID, "sh", "-c", "kill -TERM $$").returncode, 143)

    def test_options(self):
        output = self.succeed("exec", "-u", "7:8", "-g", "9", "--cwd", "/tmp", "-e", "CHANGED=yes", ID,
                              "sh", "-c", "echo $(id -u) $(id -G) $PWD $KEPT $CHANGED")
        self.assertEqual(output, "7 8 9 /tmp yes yes\n")
        self.assertEqual(self.succeed("exec", "--cap", "CAP_KILL", ID, "grep", "CapEff", "/proc/self/status"),
                         f"CapEff:\t{0x20:016x}\n")

    def test_a_terminal(self):
        self.assertEqual(self.succeed("exec", "--tty", ID, "tty", input=""), "/dev/pts/0\n")

    def test_detached_from_a_process_file(self):
        (self.bundle.path / "process.json").write_text(json.dumps(
            {"args": ["/bin/sh", "-c", "read word; echo $word $A"], "env": ["A=b"], "cwd": "/"}))
        command = self.spawn("exec", "--process", "process.json", "--detach", "--pid-file", "pid", ID)
        self.assertEqual(self.finish(command), 0)
        self.assertIn(int((self.bundle.path / "pid").read_text()), self.host_processes())
        self.assertEqual(command.communicate(b"a\n"), (b"a b\n", b""))

    def test_failures_exit_with_255_and_spare_the_container(self):
        for arguments, words in [([ID, "absent"], "executable file not found"),
                                 (["--cwd", "/absent", ID, "true"], "no such file or directory"),
                                 (["--user", "root", ID, "true"], "must be a number"),
                                 (["--pid-file", "absent/pid", ID, "sleep", "1000"], "absent/pid"),
                                 ([ID], "needs a program"),
                                 (["absent", "true"], "does not exist")]:
            done = self.runsc("exec", *arguments)
            self.assertEqual(done.returncode, 255)
            self.assertIn(words, done.stderr)
        self.assertEqual(self.succeed("exec", ID, "echo", "fine"), "fine\n")

    def test_signals_reach_only_that_process(self):
        command = self.exec_in_background(f"trap 'exit 6' TERM; {WAIT_FOREVER}")
        command.send_signal(signal.SIGTERM)
        self.assertEqual(self.finish(command), 6)
        self.assertEqual(self.state()["status"], "running")

    def test_losing_the_stand_in_kills_the_process(self):
        command = self.exec_in_background("echo ready; read word")
        command.kill()
        self.assertEqual(command.stdout.read(), b"")

    def test_it_ends_with_the_container(self):
        command = self.exec_in_background(WAIT_FOREVER)
        self.succeed("kill", ID, "KILL")
        self.assertEqual((self.finish(command), self.finish(self.container)), (137, 137))
        self.assert_nothing_left()

    def test_many_at_once(self):
        commands = [self.spawn("exec", ID, "echo", number) for number in range(20)]
        self.assertEqual([int(command.communicate()[0]) for command in commands], list(range(20)))

    def test_ps(self):
        self.exec_in_background(r"printf 'a\033[2J' >/proc/self/comm; echo ready; read word", "--user", "5")
        table = self.succeed("ps", ID)
        self.assertRegex(table, r"\n +0 +1 +0 [RS] sh\n")
        self.assertRegex(table, r"\n +5 +\d+ +0 [RS] a\\x1b\[2J\n")
        pids = json.loads(self.succeed("ps", "--format", "json", ID))
        self.assertGreaterEqual(len(pids), 2)
        self.assertLessEqual(set(pids), set(descendants_of(self.host_process("sentry"))))
