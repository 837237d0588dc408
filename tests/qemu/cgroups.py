"""Limits under cgroup v2, by each driver. These change the machine that they run on."""
import json
import os
import subprocess
import time
from pathlib import Path

from e2e.case import ID, WAIT_FOREVER, descendants_of
from e2e.test_rootless import AS_USER, OWN_ID, USER, Users

MEBIBYTE = 1 << 20
CGROUPS = Path("/sys/fs/cgroup")


def output_of(*command):
    return subprocess.check_output(command, text=True)


class Limits:
    """What holds whoever makes the cgroup. `folder` is where it is expected."""

    path = folder = None
    options = ()

    def setUp(self):
        super().setUp()
        self.config["mounts"].append({"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup"})
        self.config["linux"]["cgroupsPath"] = self.path
        self.resources = self.config["linux"]["resources"] = {
            "memory": {"limit": 96 * MEBIBYTE, "swap": 96 * MEBIBYTE}, "pids": {"limit": 8}}

    def start(self):
        self.set_script(WAIT_FOREVER)
        command = self.spawn(*self.options, "run", "--detach", ID)
        if self.finish(command) != 0:
            self.fail(command.stderr.read())
        self.read_until(command.stdout.fileno(), "ready\n")

    def shell(self, script):
        return self.succeed("exec", ID, "sh", "-c", script)

    def setting(self, name):
        return (self.folder / name).read_text().strip()

    def counter(self, name, key):
        return int(dict(line.split() for line in self.setting(name).splitlines())[key])

    def reload(self):
        pass

    def delete(self):
        self.succeed("delete", "--force", ID)
        self.assertFalse(self.folder.exists())
        self.assert_nothing_left()

    def test_limits_are_set_shown_and_updated(self):
        self.resources["cpu"] = {"quota": 87500, "period": 100000, "shares": 512}
        self.start()
        stand_in = self.state()["pid"]
        self.assertEqual({int(pid) for pid in self.setting("cgroup.procs").split()},
                         {stand_in, *descendants_of(stand_in)})
        self.assertEqual([self.setting(name) for name in ("memory.max", "memory.swap.max", "cpu.max")],
                         [str(96 * MEBIBYTE), "0", "87500 100000"])
        shown = ("awk '/MemTotal/ { print $2 / 1024 }' /proc/meminfo; nproc; "
                 "cd /sys/fs/cgroup; cat memory.max cpu.max pids.max")
        self.assertEqual(self.shell(shown), f"96\n1\n{96 * MEBIBYTE}\n87500 100000\n8\n")

        self.succeed("update", "--resources", "-", ID, input=json.dumps({
            "memory": {"limit": 128 * MEBIBYTE, "swap": 128 * MEBIBYTE}, "cpu": {"quota": 150000, "period": 100000}}))
        names = ("memory.max", "memory.swap.max", "cpu.max", "cpu.weight", "pids.max")
        before = [self.setting(name) for name in names]
        self.assertEqual(before[:3], [str(128 * MEBIBYTE), "0", "150000 100000"])
        self.reload()
        self.assertEqual([self.setting(name) for name in names], before)
        self.assertEqual(self.shell(shown), f"128\n2\n{128 * MEBIBYTE}\n150000 100000\n8\n")

        self.succeed("pause", ID)
        self.assertEqual(self.counter("cgroup.events", "frozen"), 1)
        self.succeed("resume", ID)
        self.assertEqual(self.shell("echo thawed"), "thawed\n")
        self.succeed("pause", ID)
        self.delete()

    def test_limits_hold(self):
        self.start()
        # The first runs out of memory in its own code, and the second while the Sentry fills its buffer.
        greedy = [["awk", 'BEGIN { for (s = "x";;) s = s s }'], ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"]]
        for count, program in enumerate(greedy + greedy[1:] * 2, 1):
            self.assertEqual(self.runsc("exec", ID, *program).returncode, 137)
            self.assertEqual(self.shell("echo alive"), "alive\n")
            self.assertGreaterEqual(self.counter("memory.events", "oom_kill"), count)

        self.succeed("update", "--resources", "-", ID, input='{"cpu": {"quota": 30000, "period": 100000}}')
        spinner = self.spawn("exec", ID, "sh", "-c", "echo ready; while :; do :; done")
        self.read_until(spinner.stdout.fileno(), "ready\n")
        start, used = time.monotonic(), self.counter("cpu.stat", "usage_usec")
        throttled = self.counter("cpu.stat", "nr_throttled")
        self.wait_until(lambda: self.counter("cpu.stat", "nr_throttled") >= throttled + 20)
        # A stall of the emulator counts as use, which later periods pay back.
        self.wait_until(lambda: self.counter("cpu.stat", "usage_usec") - used < 400000 * (time.monotonic() - start))
        self.succeed("update", "--resources", "-", ID, input='{"cpu": {"quota": -1}}')
        spinner.terminate()
        self.finish(spinner)

        done = self.runsc("exec", ID, "sh", "-c", "for n in 4 5 6 7 8 9; do sleep 1000 >&- 2>&- & echo $n; done")
        self.assertEqual(done.stdout.split(), list("45678"))
        self.assertIn("can't fork", done.stderr)
        self.delete()


class Cgroupfs(Limits, Users):
    path = "/containers/box"
    folder = CGROUPS / "containers/box"

    def test_check_passes(self):
        self.assertIn("version 2", self.succeed("check"))


class Systemd(Limits, Users):
    path = "pods-one.slice:test:box"
    folder = CGROUPS / "pods.slice/pods-one.slice/test-box.scope"
    options = ("--systemd-cgroup",)
    systemctl = ["systemctl"]

    def setUp(self):
        super().setUp()
        output_of("systemctl", "start", "dbus.service")

    def reload(self):
        output_of(*self.systemctl, "daemon-reload")
        output_of(*self.systemctl, "set-property", "--runtime", "test-box.scope", "MemoryLow=0")

    def delete(self):
        self.assertIn("test-box.scope", output_of(*self.systemctl, "list-units", "--all", "*.scope"))
        super().delete()
        self.assertNotIn("test-box.scope", output_of(*self.systemctl, "list-units", "--all", "*.scope"))

    def test_a_name_is_free_after_a_run_and_cannot_be_taken_during_one(self):
        no_bus = {f"DBUS_{kind}_BUS_ADDRESS": "unix:path=/absent" for kind in ("SYSTEM", "SESSION")}
        for environment in None, os.environ | no_bus:
            self.assertEqual(self.output_of("echo ran", *self.options, env=environment), "ran\n")
        self.start()
        self.refuse([*self.options, "run", "second"], "test-box.scope")
        self.assertEqual(self.shell("echo alive"), "alive\n")
        self.delete()

    def test_processors(self):
        self.resources["cpu"] = {"cpus": "1"}
        self.start()
        self.reload()
        self.assertEqual((self.setting("cpuset.cpus"), self.shell("nproc")), ("1", "1\n"))
        self.delete()


class UsersSystemd(Systemd):
    path = ":test:box"
    folder = CGROUPS / f"user.slice/user-{USER}.slice/user@{USER}.service/user.slice/test-box.scope"
    systemctl = [*AS_USER, "env", f"XDG_RUNTIME_DIR=/run/user/{USER}", "systemctl", "--user"]

    def setUp(self):
        super().setUp()
        output_of("systemctl", "start", f"user@{USER}.service")
        self.map_ids(OWN_ID)
        self.become_user("env", f"XDG_RUNTIME_DIR=/run/user/{USER}")

    def test_processors(self):
        """Debian does not delegate that controller."""
        self.resources["cpu"] = {"cpus": "1"}
        self.bundle.save()
        self.refuse([*self.options, "run", ID], "cpuset.cpus")
        self.assertFalse(self.folder.exists())
        self.assert_nothing_left()
