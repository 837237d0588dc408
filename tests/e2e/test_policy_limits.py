"""A policy's timeout, processor time and disk quota."""
import json
import os
import shutil
import signal
import time

from bundle import bind
from e2e.case import ID, WAIT_FOREVER, SandboxTest, children_of


class LimitsTest(SandboxTest):
    def limit(self, **limits):
        self.config["annotations"] = {"runsc-c.policy.narrow": json.dumps({"limits": limits})}

    def policy(self, **limits):
        path = self.bundle.path / "policy.json"
        path.write_text(json.dumps({"limits": limits}))
        return path


class Time(LimitsTest):
    def test_the_lowest_timeout_ends_the_sandbox(self):
        self.limit(timeout_seconds=1000)
        self.set_script("trap '' TERM; sleep 1000")
        began = time.monotonic()
        done = self.runsc("--network=none", "--policy", self.policy(timeout_seconds=0.25), "run", ID)
        self.assertGreaterEqual(time.monotonic() - began, 0.25)
        self.assertEqual((done.returncode, done.stderr),
                         (124, "runsc-c: the sandbox was killed at its timeout of 0.25 s\n"))
        self.assert_nothing_left()

    def test_a_timeout_that_is_shorter_than_the_start(self):
        self.limit(timeout_seconds=0.001)
        self.set_script("sleep 1000")
        done = self.runsc("run", ID)
        self.assertEqual((done.returncode, done.stderr.count("\n")), (124, 1), done.stderr)

    def test_the_timeout_waits_for_the_start_and_needs_no_sentry(self):
        self.limit(timeout_seconds=0.1)
        self.create(WAIT_FOREVER)
        os.kill(self.host_process("sentry"), signal.SIGSTOP)
        time.sleep(0.2)
        self.assertEqual(self.state()["status"], "created")
        self.runsc("start", ID)
        self.wait_for_status("stopped")

    def test_processor_time_counts_the_living_and_the_dead(self):
        self.limit(cpu_seconds=0.3)
        for script in "while :; do :; done", "while :; do awk 'BEGIN { while (++n < 30000); }'; done":
            self.set_script(script)
            done = self.runsc("run", ID)
            self.assertEqual((done.returncode, done.stderr),
                             (152, "runsc-c: the sandbox was killed after its 0.3 s of processor time\n"))

    def test_a_guest_within_its_limits_keeps_its_status_and_has_no_proxy(self):
        self.limit(timeout_seconds=1000, cpu_seconds=1000)
        command = self.run_in_background("echo ready; read line; exit 7")
        self.assertEqual(children_of(self.host_process("keeper")), [])
        self.refuse(["policy", "set", ID, self.policy(timeout_seconds=5)], "fixed when a sandbox starts")
        self.assertEqual((command.communicate(b"\n"), command.returncode), ((b"", b""), 7))

    def test_a_bad_limit_is_refused_by_name(self):
        for value in 0, -1, "30s", 1e300:
            self.refuse(["policy", "check", self.policy(cpu_seconds=value)], "limits.cpu_seconds", "from 0.001")
        self.refuse(["policy", "check", self.policy(timeout_second=1)], 'did you mean "timeout_seconds"')


class DiskQuota(LimitsTest):
    QUOTA = 4 << 20

    def setUp(self):
        super().setUp()
        self.limit(disk_write_bytes=self.QUOTA)
        self.volume = self.bundle.path / "volume"
        self.volume.mkdir()
        self.config["mounts"].append(bind(self.volume, "/volume"))

    def space_taken(self):
        return sum(path.lstat().st_blocks * 512 for path in self.volume.iterdir())

    def test_a_filler_gets_most_of_the_quota_and_then_an_error(self):
        output = self.output_of("exec 2>&1; head -c 1000000 /dev/zero >/first;"
                                "head -c 9000000 /dev/zero | cat >>/volume/second;"
                                "head -c 9000000 /dev/zero >/tmp/memory && rm /first && echo alive")
        self.assertRegex(output, r"\A.*quota exceeded\nalive\n\Z")
        self.assertIn(self.space_taken() + 1000000, range(self.QUOTA * 9 // 10, self.QUOTA))

    def test_sockets_and_files_share_it(self):
        shutil.copy(self.runtime.parent / "tests/guests/hog", self.bundle.rootfs / "bin")
        self.output_of("cd /volume; hog socket-names 600; mkdir more; cd more; hog folders 600")
        self.assertIn(len(list(self.volume.rglob("*"))), range(900, self.QUOTA // 4096 + 1))

    def test_no_other_way_of_writing_is_free(self):
        shutil.copy(self.runtime.parent / "tests/guests/hog", self.bundle.rootfs / "bin")
        self.config["mounts"].append(bind(self.volume, "/again"))
        for way in ("scattered-bytes", "bytes-after-holes", "allocations", "mapped-files", "mapped-growth", "folders",
                    "socket-names", "growth-elsewhere", "vacated-folders"):
            with self.subTest(way):
                self.assertEqual(self.output_of(f"cd /volume; hog {way} 2000").split()[0], "EDQUOT")
                self.assertIn(self.space_taken(), range(self.QUOTA * 11 // 10))
                shutil.rmtree(self.volume)
                self.volume.mkdir()
