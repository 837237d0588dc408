"""Kills a part of a sandbox at a random moment. KILLS and SEED in the environment make a longer run."""
import contextlib
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

from bundle import TIMEOUT_SECONDS, bind
from e2e.case import ID, SandboxTest, children_of, descendants_of, is_alive, process_status

PARTS = ["command", "standin", "sentry", "gofer", "network", "keeper", "proxy", "stub"]

# It prints each number once that number's file is synced.
JOURNAL = """exec 2>&-; while :; do cat /bin/busybox | wc -c >/tmp/size; done &
n=0; while :; do n=$((n + 1))
echo $n >/volume/new && dd if=/dev/null of=/volume/new conv=notrunc,fsync &&
mv /volume/new /volume/$n && echo $n; done"""


def pids_of(part, command):
    if part == "command":
        return [command.pid]
    if part == "stub":
        return [stub for sentry in pids_of("sentry", command) for stub in children_of(sentry)]
    named = [pid for pid in descendants_of(command.pid) if process_status(pid)["Name"] == f"runsc-c-{part}"]
    return named[:1]


class Kills(SandboxTest):
    def setUp(self):
        super().setUp()
        self.volume = self.bundle.path / "volume"
        self.config["mounts"].append(bind(self.volume, "/volume"))
        self.config["linux"]["cgroupsPath"] = self.bundle.path.name
        self.seed = int(os.environ.get("SEED", 1))
        self.random = random.Random(self.seed)

    def kill(self, part, command):
        while command.poll() is None:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
                return os.kill(self.random.choice(pids_of(part, command)), signal.SIGKILL)
            time.sleep(0.001)
        return self.fail(f"it ended first: {command.communicate()}")

    def check_status(self, part, code, errors):
        """A kill during the start makes the command fail, and say why."""
        if part == "command":
            self.assertEqual(code, -signal.SIGKILL)
        elif code in (1, 125):
            self.assertRegex(errors, r"\A(runsc-c: .*\n)+\Z")
        else:
            self.assertEqual((code, errors), (137, ""))

    def kill_once(self, part):
        self.volume.mkdir()
        policy = {"egress": {}} if part in ("network", "keeper", "proxy") else None
        self.config["annotations"] = {"runsc-c.policy.narrow": json.dumps(policy)} if policy else {}
        self.set_script(JOURNAL)
        command = self.spawn("run", ID)
        output = self.read_until(command.stdout.fileno(), "3\n") if self.random.random() < 0.5 else ""
        time.sleep(self.random.uniform(0, 0.03))
        processes = descendants_of(command.pid)
        self.kill(part, command)
        if part == "stub":  # which ends one guest process, and perhaps no other
            self.succeed("delete", "--force", ID)
        code = self.finish(command)
        self.succeed("delete", "--force", ID)
        rest, errors = command.communicate(timeout=TIMEOUT_SECONDS)
        self.check_status(part, code, errors.decode())
        self.wait_until(lambda: not any(map(is_alive, processes + self.host_processes())))
        self.assert_nothing_left()
        self.assertEqual([folder for folder, _, _ in os.walk("/sys/fs/cgroup")
                          if Path(folder).name == self.bundle.path.name], [])
        for number in (output + rest.decode()).split():
            self.assertEqual((self.volume / number).read_text(), f"{number}\n")
        shutil.rmtree(self.volume)

    def test_a_kill_gives_a_clear_status_leaves_nothing_and_loses_no_synced_data(self):
        for number in range(int(os.environ.get("KILLS", len(PARTS)))):
            part = PARTS[number % len(PARTS)]
            try:
                self.kill_once(part)
            except Exception as error:
                error.add_note(f"in kill {number} of seed {self.seed}, which was of the {part}")
                raise
