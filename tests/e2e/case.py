"""What the end-to-end tests share."""
import contextlib
import json
import os
import select
import subprocess
import time
import unittest
from pathlib import Path

from bundle import TIMEOUT_SECONDS, Bundle

ID = "box"
WAIT_FOREVER = "echo ready; while :; do sleep 1000 & wait; done"


def process_files(name):
    """That file of every host process. A glob would fail at a process that ends meanwhile."""
    return [Path("/proc", pid, name) for pid in os.listdir("/proc") if pid.isdigit()]


def children_of(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children")
            for child in path.read_text().split()]


def descendants_of(pid):
    with contextlib.suppress(OSError):
        return [found for child in children_of(pid) for found in [child, *descendants_of(child)]]
    return []


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def is_alive(pid):
    with contextlib.suppress(OSError):
        return process_status(pid)["State"][0] not in "ZX"
    return False


class CommandTest(unittest.TestCase):
    """For commands that run in the background."""

    def finish(self, command):
        return command.wait(TIMEOUT_SECONDS)

    def read_until(self, fd, text):
        seen = b""
        while text.encode() not in seen:
            self.assertTrue(select.select([fd], [], [], TIMEOUT_SECONDS)[0], f"no {text!r} in {seen!r}")
            try:
                more = os.read(fd, 1)
            except OSError:
                more = b""
            self.assertTrue(more, f"the output ended with no {text!r} in {seen!r}")
            seen += more
        return seen.decode()


class SandboxTest(CommandTest):
    """Each test has a busybox bundle and a state root of its own."""

    runtime = Path(os.environ.get("RUNSC_C", "build/runsc-c")).resolve()

    def setUp(self):
        self.bundle = self.enterContext(Bundle(self.runtime))
        self.bundle.install_busybox()
        self.config = self.bundle.config
        self.process = self.config["process"]

    def runsc(self, *arguments, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(self.bundle.command(*arguments), cwd=self.bundle.path, capture_output=True,
                              text=True, timeout=TIMEOUT_SECONDS, check=False, **options)

    def is_instrumented(self):
        return b"__asan_init" in Path(self.runtime).read_bytes()

    def succeed(self, *arguments, **options):
        done = self.runsc(*arguments, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def refuse(self, arguments, *words):
        """The command must fail with one line that has all the words."""
        done = self.runsc(*arguments)
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        self.assertRegex(done.stderr, r"\Arunsc-c: .*\n\Z")
        for word in words:
            self.assertIn(word, done.stderr)

    def set_script(self, script):
        self.process["args"] = ["sh", "-c", script]
        self.bundle.save()

    def output_of(self, script, *global_options, **options):
        self.set_script(script)
        return self.succeed(*global_options, "run", ID, **options)

    def spawn(self, *arguments, **options):
        """Starts the command in the background, with pipes unless `options` say otherwise."""
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        command = self.enterContext(
            subprocess.Popen(self.bundle.command(*arguments), cwd=self.bundle.path, **options))
        self.addCleanup(command.kill)
        return command

    def run_in_background(self, script="echo ready; read line"):
        """Returns once the script has printed "ready"."""
        self.set_script(script)
        command = self.spawn("run", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        self.wait_for_status("running")
        return command

    def create(self, script, *options):
        """Gives the command, which has exited; its pipes are the container's streams."""
        self.set_script(script)
        command = self.spawn("create", *options, ID)
        if self.finish(command) != 0:
            self.fail(command.stderr.read())
        return command

    def state(self):
        return json.loads(self.succeed("state", ID))

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.01)

    def wait_for_status(self, status):
        self.wait_until(lambda: self.state()["status"] == status)

    def host_process(self, role):
        """The pid of the container's "sentry" or "gofer"."""
        (pid,) = [child for child in children_of(self.state()["pid"])
                  if process_status(child)["Name"] == f"runsc-c-{role}"]
        return pid

    def host_processes(self):
        """Every process that the runtime has forked for this bundle."""
        found = []
        for path in process_files("cmdline"):
            with contextlib.suppress(OSError):
                if bytes(self.bundle.state_root) in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def assert_nothing_left(self):
        self.assertEqual(self.bundle.containers(), [])
        self.assertEqual(self.host_processes(), [])
        self.assertNotIn(str(self.bundle.path), Path("/proc/self/mountinfo").read_text())
