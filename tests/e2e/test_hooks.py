"""config.json's hooks."""
import json
import os

from e2e.case import ID, SandboxTest


def hook(script, **members):
    return {"path": "/bin/sh", "args": ["hook", "-c", script], "env": ["PATH=/usr/bin:/bin"], **members}


def guest_hook(*arguments):
    return {"path": "/bin/busybox", "args": arguments}


class Hooks(SandboxTest):
    def test_each_runs_in_turn_with_the_state(self):
        log = self.bundle.path / "log"
        kinds = ["prestart", "createRuntime", "createContainer", "poststart", "poststop"]
        self.config["hooks"] = {
            kind: [hook(f"echo {kind} $0 $(readlink /proc/self/ns/net) $(cat) >>{log}")] for kind in kinds}
        self.output_of("true")
        lines = [line.split(" ", 3) for line in log.read_text().splitlines()]
        ours = os.readlink("/proc/self/ns/net")
        self.assertEqual([(kind, name, network == ours, json.loads(state)["status"])
                          for kind, name, network, state in lines],
                         [("prestart", "hook", True, "creating"),
                          ("createRuntime", "hook", True, "creating"),
                          ("createContainer", "hook", False, "creating"),
                          ("poststart", "hook", True, "running"),
                          ("poststop", "hook", True, "stopped")])

    def test_a_failure_stops_the_container(self):
        for failing, words in [(hook("echo no network >&2; exit 3"), "status 3: no network"),
                               (hook("sleep 1000", timeout=1), "more than 1 s"),
                               ({"path": "/absent"}, "No such file"),
                               ({"path": "relative"}, "hooks.prestart[0].path")]:
            self.config["hooks"] = {"prestart": [failing]}
            self.set_script("touch /ran")
            self.refuse(["run", ID], "prestart", words)
            self.assertFalse((self.bundle.rootfs / "ran").exists())
            self.assert_nothing_left()

    def test_a_failure_after_the_end_is_a_warning(self):
        self.config["hooks"] = {"poststop": [hook("exit 1"), hook(f"touch {self.bundle.path}/next")]}
        self.set_script("true")
        done = self.runsc("run", ID)
        self.assertEqual(done.returncode, 0)
        self.assertIn("warning: the poststop hook", done.stderr)
        self.assertTrue((self.bundle.path / "next").exists())
        self.assert_nothing_left()

    def test_start_container_runs_in_the_sandbox_just_before_the_program(self):
        self.config["hooks"] = {"startContainer": [guest_hook("sh", "-c", "cat >/tmp/state; uname -r >/tmp/kernel")]}
        kernel, state = self.output_of("cat /tmp/kernel /tmp/state").splitlines()
        self.assertIn("runsc-c", kernel)
        self.assertEqual(json.loads(state)["status"], "created")

    def test_a_failure_in_the_sandbox_stops_the_container(self):
        for failing, words in [(guest_hook("sh", "-c", "echo no >&2; exit 3"), "status 3: no"),
                               (guest_hook("sleep", "1000") | {"timeout": 1}, "more than 1 s"),
                               ({"path": "/usr/bin/env"}, "no such file")]:
            self.config["hooks"] = {"startContainer": [failing]}
            self.set_script("touch /ran")
            self.refuse(["run", ID], "startContainer", words)
            self.assertFalse((self.bundle.rootfs / "ran").exists())
            self.assert_nothing_left()
