"""Processes, threads and their blocked calls across a checkpoint. The scenes are those of tests/guests."""
import ctypes
import select
import shutil
import subprocess
import time

from bundle import TIMEOUT_SECONDS

from .case import ID
from .checkpoints import COUNTER, CheckpointTest
from .network import lend_programs
from .test_limits import CgroupTest

PROGRAMS = ("restored_calls", "restored_tasks", "restored_tracees")


def checksum_of(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data))).to_bytes(8, "little")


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

    def test_a_tracee_is_saved_in_a_stop_after_it_was_saved_in_a_call(self):
        lend_programs(self.bundle)
        self.process["args"] = ["/usr/bin/python3", "-uIS", "-c", """if True:
            import ctypes, os, signal, time
            child = os.fork() or ctypes.CDLL(None).ptrace(0, 0, 0, 0) or signal.pause()
            while open(f"/proc/{child}/stat").read().split()[2] != "S": time.sleep(0.001)
            input("ready\\n")
            os.kill(child, signal.SIGUSR1)
            print(os.WSTOPSIG(os.waitpid(child, 0)[1]))
            input()
            print("done")"""]
        self.start()
        self.cycle()
        self.count_to(10)
        self.cycle()
        self.end()

    def test_blocked_calls_go_on_and_time_outs_do_not_start_afresh(self):
        has_timed_out = "timed out" in self.begin("restored_calls")
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self.cycle()
        while not has_timed_out and not select.select([self.output], [], [], 0.05)[0]:
            self.assertLess(time.monotonic(), deadline)
            self.checkpoint("--leave-running")
        self.assertTrue(has_timed_out or self.expect("\n") == "timed out\n")
        self.succeed("pause", ID)
        self.checkpoint("--leave-running")
        self.assertEqual(self.state()["status"], "paused")
        self.succeed("resume", ID)
        self.end()


class Refusals(CheckpointTest):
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

    def test_a_process_from_exec_is_refused_until_it_ends(self):
        self.start(COUNTER)
        other = self.spawn("exec", ID, "sh", "-c", "echo ready; read line")
        self.read_until(other.stdout.fileno(), "ready\n")
        self.refuse_checkpoint("process 2 (sh) was started by exec")
        self.count_to(1)
        other.stdin.close()
        self.finish(other)
        self.cycle()
        self.count_to(2)

    def test_a_feature_that_the_processor_lacks_is_named(self):
        self.start(COUNTER)
        self.checkpoint()
        (state,) = self.image.glob("*.0")
        state.write_bytes(state.read_bytes().replace(b"\5ssse3", b"\5sse99", 1))
        index = bytearray((self.image / "inventory.img").read_bytes()[:-8])
        index[48:56] = checksum_of(state.read_bytes())
        (self.image / "inventory.img").write_bytes(index + checksum_of(bytes(index)))
        self.refuse_restore("this processor lacks", "sse99")
