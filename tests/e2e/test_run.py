"""The run command: status, streams and signals."""
import os
import signal
import socket
import subprocess

from e2e.case import ID, WAIT_FOREVER, SandboxTest


class Run(SandboxTest):
    def test_exits_with_the_guests_status(self):
        for code in (0, 1, 42, 255):
            self.set_script(f"exit {code}")
            self.assertEqual(self.runsc("run", ID).returncode, code)
            self.assert_nothing_left()

    def test_death_by_signal_is_128_plus_its_number(self):
        self.set_script("ulimit -s 256; deeper() { deeper; }; deeper")
        self.assertEqual(self.runsc("run", ID).returncode, 128 + signal.SIGSEGV)

    def test_streams_are_pipes(self):
        self.set_script("tr a-z A-Z; echo trouble >&2")
        done = self.runsc("run", ID, input="quiet\n")
        self.assertEqual((done.stdout, done.stderr), ("QUIET\n", "trouble\n"))

    def test_streams_are_files(self):
        (self.bundle.path / "in").write_text("skipped\nread\n")
        (self.bundle.path / "out").write_text("kept\n")
        self.set_script("cat")
        with open(self.bundle.path / "in") as source, open(self.bundle.path / "out", "a") as sink:
            os.lseek(source.fileno(), len("skipped\n"), os.SEEK_SET)
            self.assertEqual(self.finish(self.spawn("run", ID, stdin=source, stdout=sink)), 0)
        self.assertEqual((self.bundle.path / "out").read_text(), "kept\nread\n")

    def test_streams_are_sockets(self):
        ours, theirs = map(self.enterContext, socket.socketpair())
        self.set_script("read word; echo $word $word")
        command = self.spawn("run", ID, stdin=theirs, stdout=theirs)
        ours.sendall(b"again\n")
        self.read_until(ours.fileno(), "again again\n")
        self.assertEqual(self.finish(command), 0)

    def test_a_closed_stream_reads_as_empty(self):
        self.set_script("wc -c")
        output = subprocess.check_output(["sh", "-c", '"$@" <&-', "-", *self.bundle.command("run", ID)],
                                         cwd=self.bundle.path)
        self.assertEqual(output, b"0\n")

    def test_much_output_arrives_whole(self):
        self.assertEqual(self.output_of("seq 100000"), "".join(f"{n}\n" for n in range(1, 100001)))

    def test_signals_reach_the_guest(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            command = self.run_in_background(f"trap 'exit 7' {number.value}; {WAIT_FOREVER}")
            command.send_signal(number)
            self.assertEqual(self.finish(command), 7)

    def test_the_first_process_takes_the_others_with_it(self):
        self.assertEqual(self.output_of("sleep 1000 & echo done"), "done\n")
        self.assert_nothing_left()

    def test_keep_leaves_the_state(self):
        self.set_script("true")
        self.succeed("run", "--keep", ID)
        self.assertEqual(self.state()["status"], "stopped")

    def test_preserved_descriptors_and_no_others_are_passed(self):
        (self.bundle.path / "secret").write_text("three\n")
        self.set_script("cat <&3; ls /proc/1/fd; true")
        output = subprocess.check_output(
            ["sh", "-c", '"$@" 3<secret 4<secret', "-", *self.bundle.command("run", "--preserve-fds=1", ID)],
            cwd=self.bundle.path, text=True)
        self.assertEqual(output.split(), ["three", "0", "1", "2", "3"])

    def test_strace_decodes_calls(self):
        log = self.bundle.path / "debug.log"
        self.output_of("cd /tmp", "--debug-log", log, "--strace")
        self.assertRegex(log.read_text(), r'chdir\("/tmp"\)\n.*chdir = 0\n')

    def test_the_debug_log_names_an_unimplemented_call_once(self):
        log = self.bundle.path / "debug.log"
        self.output_of("rmmod a 2>&-; rmmod b 2>&-; true", "--debug-log", log)
        self.assertEqual(log.read_text().count("delete_module"), 1)
