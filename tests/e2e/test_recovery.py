"""Commands that crash or race, and sandboxes that an earlier release started."""
import concurrent.futures
import contextlib
import errno
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

from e2e.case import ID, WAIT_FOREVER, SandboxTest
from e2e.network import LIBC
from e2e.test_limits import CgroupTest

PTRACE_TRACEME, PTRACE_SYSCALL = 0, 24

# sendmsg, clone, rename, mkdir, rmdir, unlinkat, renameat, pidfd_send_signal
STEPS = {"46", "56", "82", "83", "84", "263", "264", "424"}


class Crashes(CgroupTest):
    def crash(self, step, *arguments):
        """Kills the command at that entry to or exit from a call with a lasting effect. False if it ends first."""
        with subprocess.Popen(self.bundle.command(*arguments), cwd=self.bundle.path, stdin=subprocess.DEVNULL,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                              preexec_fn=lambda: LIBC.ptrace(PTRACE_TRACEME, 0, 0, 0)) as command:
            while os.WIFSTOPPED(os.waitpid(command.pid, 0)[1]):
                step -= Path(f"/proc/{command.pid}/syscall").read_text().split()[0] in STEPS
                if step < 0:
                    os.kill(command.pid, signal.SIGKILL)
                LIBC.ptrace(PTRACE_SYSCALL, command.pid, 0, 0)
        return step < 0

    def assert_cleared_after_each_step(self, prepare, *arguments):
        for step in itertools.count(0, 2):
            prepare()
            crashed = self.crash(step, *arguments)
            self.succeed("delete", "--force", ID)
            self.wait_until(lambda: not self.host_processes())
            self.assert_nothing_left()
            self.assertEqual(self.folders(), [], f"after step {step}")
            if not crashed:
                break
        self.assertGreater(step, 10)

    def test_a_crash_of_run(self):
        self.set_script(WAIT_FOREVER)
        self.assert_cleared_after_each_step(lambda: None, "run", "--detach", ID)

    def test_a_crash_of_delete(self):
        self.assert_cleared_after_each_step(lambda: self.create("true"), "delete", "--force", ID)


class Races(CgroupTest):
    def test_any_mix_of_commands_leaves_a_true_state(self):
        self.run_in_background(WAIT_FOREVER)
        commands = [["pause", ID], ["resume", ID], ["update", "--pids-limit", "99", ID], ["state", ID], ["list"],
                    ["ps", "--format", "json", ID], ["events", "--stats", ID], ["kill", ID, "CONT"],
                    ["exec", ID, "true"], ["resume", ID]] * 3
        with concurrent.futures.ThreadPoolExecutor(len(commands)) as pool:
            results = [pool.submit(self.runsc, *command) for command in commands]
            while concurrent.futures.wait(results, 0.1).not_done:
                self.runsc("resume", ID)  # for those that a pause caught half way
            for done in (result.result() for result in results):
                self.assertRegex(done.stderr, r"\A\Z|paused|not running: it is")
            self.runsc("resume", ID)
            self.assertEqual(self.state()["status"], "running")
            self.succeed("exec", ID, "true")
            commands.insert(len(commands) // 2, ["delete", "--force", ID])
            for done in pool.map(lambda command: self.runsc(*command), commands):
                self.assertIn(done.returncode, (0, 1, 137, 255), done)
        self.wait_until(lambda: not self.host_processes())
        self.assert_nothing_left()
        self.assertEqual(self.folders(), [])


def string(text):
    return struct.pack("<I", len(text) + 1) + text.encode() + b"\0"


class FirstRelease(SandboxTest):
    """A stand-in for a sandbox of the first release. Its state file and messages must never change."""

    EXEC, KILL, PROCESSES, LIMITS, REPLY, EXITED = 3, 4, 5, 67, 128, 129
    HEADER = struct.Struct("<IHH")

    def setUp(self):
        super().setUp()
        self.bundle.save()
        self.sleeper = self.enterContext(subprocess.Popen(["sleep", "1000"]))
        self.addCleanup(self.sleeper.kill)
        started = int(Path(f"/proc/{self.sleeper.pid}/stat").read_text().split()[21])
        process = {"pid": self.sleeper.pid, "started": started}
        folder = self.bundle.state_root / ID
        folder.mkdir(parents=True)
        (self.bundle.path / "cgroup").mkdir()
        (self.bundle.path / "cgroup/pids.max").touch()
        (folder / "runsc-c.json").write_text(json.dumps({
            "version": 1, "status": "running", "standIn": process, "sentry": process, "bundle": str(self.bundle.path),
            "rootfs": str(self.bundle.rootfs), "created": "2026-01-01T00:00:00Z",
            "cgroup": {"pids": str(self.bundle.path / "cgroup")}}))
        self.received = {}
        listener = self.enterContext(socket.create_server(str(folder / "control"), family=socket.AF_UNIX))
        self.addCleanup(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self.serve, args=[listener], daemon=True).start()

    def serve(self, listener):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                    while header := stream.read(self.HEADER.size):
                        size, _, kind = self.HEADER.unpack(header)
                        self.received[kind] = stream.read(size)
                        for reply, body in self.answers_to(kind):
                            connection.sendall(self.HEADER.pack(len(body), 1, reply) + body)

    def answers_to(self, kind):
        success = bytes(4)
        known = {self.EXEC: [(self.REPLY, success), (self.EXITED, struct.pack("<I", 7 << 8))],
                 self.KILL: [(self.REPLY, success)],
                 self.PROCESSES: [(self.REPLY, success + struct.pack("<4Ic", 1, 1, 0, 5, b"S") + string("old"))]}
        refusal = [(self.REPLY, struct.pack("<I", errno.ENOSYS) + string("the sandbox is older"))]
        return known.get(kind, refusal if kind < 64 else [])

    def test_it_can_be_managed(self):
        self.assertEqual(self.state()["status"], "running")
        self.assertRegex(self.succeed("ps", ID), r" 5 +1 +0 S old\n")
        self.assertEqual(self.succeed("ps", "--format", "json", ID), "[]\n")
        self.assertEqual(json.loads(self.succeed("events", "--stats", ID))["type"], "stats")
        self.succeed("update", "--pids-limit", "9", ID)
        self.succeed("kill", "--all", ID, "HUP")
        self.assertEqual(self.runsc("exec", ID, "id").returncode, 7)
        self.assertEqual(self.received[self.LIMITS][:16], struct.pack("<2Q", 0, 9))
        self.assertEqual(self.received[self.KILL], struct.pack("<2I", signal.SIGHUP, 1))
        one = struct.pack("<I", 1)
        self.assertEqual(self.received[self.EXEC], one + string("id") + one + string("PATH=/bin") + string("/") +
                         struct.pack("<6I5QI", 0, 0, 0, 0o22, 0, 0, 0, 0, 0, 0, 0, 0))
        self.succeed("delete", "--force", ID)
        self.assertEqual(self.finish(self.sleeper), -signal.SIGKILL)
        self.assert_nothing_left()
