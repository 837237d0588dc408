"""Processes, threads and their blocked calls across a checkpoint. The scenes are those of tests/guests."""
import shutil
import subprocess

from bundle import TIMEOUT_SECONDS

from .checkpoints import COUNTER, CheckpointTest
from .test_limits import CgroupTest

PROGRAMS = ("restored_calls", "restored_tasks", "restored_tracees")


class Scenes(CheckpointTest, CgroupTest):
    def begin(self, name):
        shutil.copy(self.runtime.parent / "tests/guests" / name, self.bundle.rootfs / "bin")
        self.process["args"] = [name]
        return self.start()

    def end(self):
        self.say("\n")
        self.assertEqual(self.expect("\n"), "done\n")
        self.assertEqual(self.finish(self.guest), 0)

    def survive(self, name):
        self.assertEqual(self.begin(name), "ready\n")
        self.checkpoint("--leave-running")
        self.cycle()
        self.cycle()
        self.end()

    def test_they_pass_on_linux(self):
        for name in PROGRAMS:
            said = subprocess.check_output([self.runtime.parent / "tests/guests" / name], input="\n", text=True,
                                           timeout=TIMEOUT_SECONDS)
            self.assertTrue(said.endswith("done\n"), name)

    def test_processes_keep_their_state(self):
        self.survive("restored_tasks")

    def test_tracees_keep_their_stops(self):
        self.survive("restored_tracees")


class Confinement(CheckpointTest):
    def test_the_bundle_bounds_capabilities_and_users(self):
        self.process["capabilities"] = {name: ["CAP_CHOWN"] for name in ("bounding", "effective", "permitted")}
        self.process["noNewPrivileges"] = True
        self.start(COUNTER)
        self.checkpoint()
        self.process["user"] = {"uid": 7, "gid": 0}
        self.refuse_restore("thread 1 has a user or group")
        self.process.update(user={"uid": 0, "gid": 0}, capabilities={})
        self.refuse_restore("thread 1 has capability 0")

    def test_the_bundle_gives_the_profile_and_the_limits(self):
        def forbid(call):
            self.bundle.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                                                      "syscalls": [{"names": [call], "action": "SCMP_ACT_ERRNO"}]}
        forbid("chdir")
        self.start('echo ready; read line; cd /bin && ulimit -Hn; mkdir /tmp/new 2>&-; echo $?')
        self.checkpoint()
        forbid("mkdir")
        self.process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 30, "hard": 40}]
        self.assertEqual(self.output_of_clone("\n"), "40\n1\n")
