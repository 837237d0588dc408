"""What the guest and `events` show of a container's cgroup, and whom its limits hit."""
import json
import os
from pathlib import Path

from bundle import mount
from e2e.case import ID, descendants_of, process_status
from e2e.test_limits import MEBIBYTE, CgroupTest

HOG = """awk 'BEGIN { for (s = "x";;) s = s s }'"""
PROCESSORS = "nproc; grep -c ^processor /proc/cpuinfo; grep -c '^cpu[0-9]' /proc/stat"


class GuestView(CgroupTest):
    def setUp(self):
        super().setUp()
        self.config["mounts"].append(mount("/sys/fs/cgroup", "cgroup", "ro"))

    def shown(self, script):
        return self.succeed("exec", "--cwd", "/sys/fs/cgroup", ID, "sh", "-c", script).split()

    def test_the_limits_follow_update(self):
        limits = "cat memory.max memory.low pids.max cpu.max"
        self.run_in_background()
        self.assertEqual(self.shown(limits), ["max", "0", "max", "max", "100000"])
        self.succeed("update", "--memory", "0.5g", "--memory-reservation=64MiB", "--pids-limit", "30",
                     "--cpu-quota", "40000", "--cpu-period", "50000", ID)
        self.assertEqual(self.shown(limits), [str(512 * MEBIBYTE), str(64 * MEBIBYTE), "30", "40000", "50000"])
        self.succeed("update", "--memory", "-1", "--pids-limit", "-1", "--cpu-quota", "30000", ID)
        self.assertEqual(self.shown(limits), ["max", str(64 * MEBIBYTE), "max", "30000", "50000"])
        self.assertEqual(self.setting("cpu.max", "cpu.cfs_quota_us"), "30000")
        self.refuse(["update", "--memory", "lots", ID], "--memory", "lots")
        self.refuse(["update", ID], "--resources")
        done = self.runsc("update", "-r", "-", ID, input='{"memory": {"limit": 4096, "checkBeforeUpdate": true}}')
        self.assertIn("already uses more", done.stderr)

    def test_the_processors_follow_the_quota_and_the_cpuset(self):
        own = os.sched_getaffinity(0)
        self.resources["cpu"] = {"quota": 50000}
        self.run_in_background()
        self.assertEqual(self.shown(f"{PROCESSORS}; cat cpuset.cpus.effective"), ["1", "1", "1", "0"])
        self.succeed("update", "--cpu-quota", "100001", ID)
        self.assertEqual(self.shown(PROCESSORS), [str(min(len(own), 2))] * 3)
        self.succeed("update", "--cpuset-cpus", max(own), ID)
        self.assertEqual(self.shown(f"{PROCESSORS}; cat /sys/devices/system/cpu/online"), ["1", "1", "1", "0"])

    def test_usage(self):
        self.run_in_background()
        self.assertEqual(self.shown("exec cat cgroup.procs pids.current"), ["1", "2", "2"])
        before, after, time = self.shown("cat memory.current; head -c 20000000 /dev/zero >/tmp/file;"
                                         "cat memory.current; awk '/usage_usec/ { print $2 }' cpu.stat")
        self.assertGreater(int(after) - int(before), 15 * MEBIBYTE)
        self.assertGreater(int(time), 0)

    def test_the_sentry_is_spared_although_it_is_the_largest(self):
        self.resources["memory"] = {"limit": 400 * MEBIBYTE, "swap": 400 * MEBIBYTE}
        self.config["mounts"].append(mount("/big", "tmpfs", "size=300m"))
        self.assertEqual(self.output_of(f"exec 2>&-; head -c 220000000 /dev/zero >/big/file; {HOG}; echo $?;"
                                        "grep oom_kill /sys/fs/cgroup/memory.events"), "137\noom_kill 1\n")


class HostView(CgroupTest):
    def host_pids(self):
        return json.loads(self.succeed("ps", "--format", "json", ID))

    def test_ps_has_a_stub_for_each_process_with_its_oom_score(self):
        self.process["oomScoreAdj"] = 321
        self.run_in_background("sleep 1000 & sleep 1000 & echo ready; wait")
        self.wait_until(lambda: self.succeed("ps", ID).count("sleep") == 2)
        stubs = self.host_pids()
        self.assertEqual([process_status(pid)["Name"] for pid in stubs], ["runsc-c-guest"] * 3)
        self.assertEqual({Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in stubs}, {"321\n"})
        self.succeed("pause", ID)
        self.assertEqual(self.host_pids(), stubs)

    def test_statistics(self):
        self.resources.update(memory={"limit": 300 * MEBIBYTE}, pids={"limit": 30})
        self.run_in_background()
        event = json.loads(self.succeed("events", "--stats", ID))
        data = event.pop("data")
        self.assertEqual(event, {"type": "stats", "id": ID})
        self.assertEqual(data["pids"], {"current": 1, "limit": 30})
        self.assertEqual(data["memory"]["usage"]["limit"], 300 * MEBIBYTE)
        self.assertGreater(data["memory"]["usage"]["usage"], 0)
        self.assertIn("active_file", data["memory"]["raw"])
        self.assertGreater(data["cpu"]["usage"]["total"], 0)
        for interval in ("0s", "5", "soon"):
            self.refuse(["events", "--interval", interval, ID], "--interval", interval)

    def test_the_stream_tells_of_an_oom_and_ends_with_the_container(self):
        self.resources["memory"] = {"limit": 256 * MEBIBYTE, "swap": 256 * MEBIBYTE}
        command = self.run_in_background(f"echo ready; read line; {HOG}; read line; exit 0")
        events = self.spawn("events", "--interval", "50ms", ID)
        self.assertEqual(json.loads(self.read_until(events.stdout.fileno(), "\n"))["type"], "stats")
        os.write(command.stdin.fileno(), b"\n")
        self.assertIn({"type": "oom", "id": ID}, (json.loads(line) for line in events.stdout))
        command.stdin.close()
        self.assertEqual((events.communicate()[1], events.returncode), (b"", 0))

    def test_a_busy_container_stops_when_it_is_paused(self):
        command = self.run_in_background("while :; do :; done & while :; do cat /proc/stat | wc >/tmp/a; done &"
                                         "echo ready; wait")
        for _ in range(5):
            self.succeed("pause", ID)
            self.assertNotIn("R", [process_status(pid)["State"][0] for pid in descendants_of(command.pid)])
            self.succeed("resume", ID)
            self.succeed("exec", ID, "true")
