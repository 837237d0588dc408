"""Checkpoints through Docker and podman."""
import shutil
import urllib.request

from bundle import TIMEOUT_SECONDS
from engines.case import NAME, EngineTest
from testbed import wait_until
from testbed.engines import Docker, Podman
from testbed.images import BUSYBOX

# Each USR1 adds one to a count that is only in memory.
COUNTER = ("trap 'echo count $((count += 1))' USR1; echo served >/tmp/index.html; httpd -h /tmp; echo ready; "
           "while :; do sleep 1000 & wait; done")


class CheckpointTest(EngineTest):
    def count_to(self, number, name=NAME):
        self.engine.succeed("kill", "--signal", "USR1", name)
        self.wait_for_log(f"count {number}\n", name)

    def assert_serves(self, name=NAME):
        address = self.engine.inspect(name)["NetworkSettings"]["IPAddress"]
        with urllib.request.urlopen(f"http://{address}/", timeout=TIMEOUT_SECONDS) as answer:
            self.assertEqual(answer.read(), b"served\n")

    def wait_for_exit(self):
        wait_until(lambda: self.state()["Status"] == "exited", "the container's exit")


class WithDocker(CheckpointTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = cls.enterClassContext(Docker({"experimental": True}))

    def restore(self, name=NAME):
        """Docker cannot upload a checkpoint until containerd has collected the copy that it made."""
        def attempt():
            done = self.engine.run("start", "--checkpoint", "first", name)
            return "already exists" not in done.stderr and done
        done = wait_until(attempt, "the upload of the checkpoint")
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_a_container_is_started_from_its_checkpoint(self):
        self.start("--memory", "256m", script=COUNTER)
        self.count_to(1)
        self.engine.succeed("checkpoint", "create", NAME, "first")
        self.wait_for_exit()
        self.restore()
        self.count_to(2)
        self.assert_serves()
        self.assertEqual(self.execute("cat /proc/1/comm"), "sh\n")

    def test_one_that_is_left_running_goes_back_to_its_checkpoint(self):
        self.start(script=COUNTER)
        self.count_to(1)
        self.engine.succeed("checkpoint", "create", "--leave-running", NAME, "first")
        self.count_to(2)
        self.engine.succeed("kill", NAME)
        self.wait_for_exit()
        self.restore()
        self.engine.succeed("kill", "--signal", "USR1", NAME)
        wait_until(lambda: self.engine.succeed("logs", NAME).count("count 2\n") == 2, "the same count again")

    def test_a_paused_one_with_a_terminal_is_cloned_by_copying_its_checkpoint(self):
        self.remove_later(NAME)
        self.remove_later("clone")
        folders = [f"/var/lib/docker/containers/{identity.strip()}/checkpoints/first" for identity in (
            self.engine.succeed("create", "--tty", "--name", name, BUSYBOX, "sh", "-c", COUNTER)
            for name in (NAME, "clone"))]
        self.engine.succeed("start", NAME)
        self.wait_for_log("ready\n")
        self.count_to(1)
        self.engine.succeed("pause", NAME)
        self.engine.succeed("checkpoint", "create", NAME, "first")
        shutil.copytree(*folders)
        self.restore("clone")
        self.count_to(2, "clone")

    def test_a_refusal_reaches_the_user(self):
        self.start(script=COUNTER)
        self.engine.succeed("exec", "--detach", NAME, "sh", "-c", "echo joined >/proc/1/fd/1; sleep 1000")
        self.wait_for_log("joined\n")
        self.assertIn("cannot checkpoint the container", self.engine.run("checkpoint", "create", NAME, "first").stderr)
        self.count_to(1)


class WithPodman(CheckpointTest):
    @classmethod
    def setUpClass(cls):
        cls.engine = Podman()

    def test_a_container_is_restored_in_place(self):
        self.start(script=COUNTER)
        self.count_to(1)
        self.engine.succeed("container", "checkpoint", NAME)
        self.wait_for_exit()
        self.engine.succeed("container", "restore", NAME)
        self.count_to(2)
        self.assert_serves()

    def test_an_exported_checkpoint_is_cloned(self):
        self.start(script=COUNTER)
        self.count_to(1)
        archive = self.folder / "image.tar"
        self.engine.succeed("container", "checkpoint", "--leave-running", "--export", archive, NAME)
        self.count_to(2)
        for name in ("one", "another"):
            self.remove_later(name)
            self.engine.succeed("container", "restore", "--import", archive, "--name", name)
            self.count_to(2, name)
            self.assert_serves(name)
