"""Cgroups, pause, update and seccomp profiles. Each cgroup is a new one beside or below the test's."""
import errno
import json
import os
import select
from pathlib import Path

from e2e.case import ID, WAIT_FOREVER, SandboxTest, descendants_of

MEBIBYTE = 1 << 20
TOTAL_MEMORY = "awk '/MemTotal/ { print $2 / 1024 }' /proc/meminfo"


class CgroupTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.name = self.bundle.path.name
        self.config["linux"]["cgroupsPath"] = self.name
        self.resources = self.config["linux"]["resources"] = {}

    def folders(self):
        return [Path(folder) for folder, _, _ in os.walk("/sys/fs/cgroup") if folder.endswith(self.name)]

    def setting(self, *names):
        """The first word of whichever file the host's version of cgroups has."""
        paths = [folder / name for folder in self.folders() for name in names]
        return next(path for path in paths if path.exists()).read_text().split()[0]


class Cgroups(CgroupTest):
    def test_every_process_is_inside_and_the_limits_are_set(self):
        self.resources.update(memory={"limit": 256 * MEBIBYTE}, cpu={"quota": 50000, "period": 100000})
        command = self.run_in_background()
        for pid in descendants_of(command.pid):
            self.assertIn(self.name, Path(f"/proc/{pid}/cgroup").read_text())
        self.assertEqual(self.setting("memory.max", "memory.limit_in_bytes"), str(256 * MEBIBYTE))
        self.assertEqual(self.setting("cpu.max", "cpu.cfs_quota_us"), "50000")
        self.assertEqual(self.succeed("exec", ID, "sh", "-c", TOTAL_MEMORY), "256\n")

        change = json.dumps({"memory": {"limit": 300 * MEBIBYTE}})
        self.succeed("update", "--resources", "-", ID, input=change)
        self.assertEqual(self.setting("memory.max", "memory.limit_in_bytes"), str(300 * MEBIBYTE))
        self.assertEqual(self.setting("cpu.max", "cpu.cfs_quota_us"), "50000")
        self.assertEqual(self.succeed("exec", ID, "sh", "-c", TOTAL_MEMORY), "300\n")
        self.succeed("delete", "--force", ID)
        self.assertEqual(self.folders(), [])

    def test_a_process_over_the_memory_limit_dies_alone(self):
        self.resources["memory"] = {"limit": 256 * MEBIBYTE, "swap": 256 * MEBIBYTE}
        self.assertEqual(self.output_of("""exec 2>&-; awk 'BEGIN { for (s = "x";;) s = s s }'; echo $?"""), "137\n")

    def test_the_task_limit_counts_only_the_guests(self):
        self.resources["pids"] = {"limit": 4}
        self.set_script("for n in 2 3 4 5; do sleep 1000 & echo $n; done")
        done = self.runsc("run", ID)
        self.assertEqual(done.stdout, "2\n3\n4\n")
        self.assertIn("can't fork", done.stderr)

    def test_a_limit_that_the_host_refuses_leaves_nothing(self):
        self.resources["cpu"] = {"cpus": "99999"}
        self.bundle.save()
        self.refuse(["run", ID], "cpuset.cpus", "99999")
        self.assertEqual(self.folders(), [])
        self.assert_nothing_left()

    def test_pause_and_resume(self):
        command = self.run_in_background("echo ready; cat")
        self.refuse(["resume", ID], "not paused")
        self.succeed("pause", ID)
        self.assertEqual(self.state()["status"], "paused")
        command.stdin.write(b"later\n")
        command.stdin.flush()
        self.assertEqual(select.select([command.stdout], [], [], 0.2)[0], [])
        self.succeed("resume", ID)
        self.assertEqual(command.communicate(), (b"later\n", b""))

    def test_a_paused_container_can_be_killed(self):
        command = self.run_in_background(WAIT_FOREVER)
        self.succeed("pause", ID)
        self.succeed("kill", ID, "KILL")
        self.assertEqual(self.finish(command), 137)
        self.assertEqual(self.folders(), [])


class Seccomp(SandboxTest):
    def test_rules_hold_for_the_first_process_and_for_exec(self):
        self.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
            {"names": ["mkdir", "mkdirat", "unheard_of"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.EDOM},
            {"names": ["kill"], "action": "SCMP_ACT_ERRNO",
             "args": [{"index": 1, "value": 18, "op": "SCMP_CMP_EQ"}]}]}
        script = "exec 2>&1; mkdir /tmp/a; kill -0 $$; kill -CONT $$; true"
        expected = "\\A.*out of domain\n.*not permitted\n\\Z"
        self.assertRegex(self.output_of(script), expected)
        self.run_in_background()
        self.assertRegex(self.succeed("exec", ID, "sh", "-c", script), expected)

    def test_an_action_that_is_not_supported_is_refused(self):
        self.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_NOTIFY"}
        self.bundle.save()
        self.refuse(["run", ID], "linux.seccomp.defaultAction", "SCMP_ACT_NOTIFY")
        self.assert_nothing_left()
