"""The commands checkpoint and restore."""
import contextlib
import itertools
import json
import os
import select
import socket
import struct

from bundle import TIMEOUT_SECONDS
from e2e.case import ID, is_alive
from e2e.checkpoints import COUNTER, CheckpointTest
from e2e.test_limits import CgroupTest
from e2e.test_rootless import OWN_ID, Users, give


class Commands(CheckpointTest):
    def test_a_container_goes_on_from_its_image_to_its_own_exit(self):
        self.start(COUNTER)
        self.count_to(1)
        self.checkpoint()
        self.assertEqual(self.guest.returncode, 137)
        self.assert_nothing_left()
        self.restore()
        self.count_to(2)
        self.assertEqual(self.succeed("exec", ID, "cat", "/proc/1/comm"), "sh\n")
        self.cycle()
        self.count_to(3)
        self.say("exit\n")
        self.assertEqual(self.finish(self.guest), 3)
        self.assert_nothing_left()

    def test_one_that_is_left_running_parts_from_its_clones(self):
        self.start(COUNTER)
        self.checkpoint("--leave-running")
        self.count_to(1)
        self.count_to(2)
        self.assertEqual([self.output_of_clone("\n") for _ in range(2)], ["1\n", "1\n"])

    def test_a_detached_restore_with_the_flags_of_engines(self):
        self.start(COUNTER)
        common = ["--work-path", self.bundle.path, "--file-locks", "--ext-unix-sk", "--shell-job", "--empty-ns",
                  "network", "--empty-ns", "ipc", "--manage-cgroups-mode", "soft"]
        self.checkpoint(*common)
        pid_file = self.bundle.path / "pid"
        self.restore(*common, "--detach", "--pid-file", pid_file, "--no-pivot", "-no-subreaper", "--tcp-close",
                     "--lsm-profile", "apparmor:any", "--bundle", self.bundle.path)
        self.assertEqual(self.finish(self.guest), 0)
        self.assertEqual(int(pid_file.read_text()), self.state()["pid"])
        self.count_to(1)
        self.succeed("kill", ID, "KILL")
        self.wait_for_status("stopped")

    def test_what_only_criu_does_is_refused_by_name(self):
        for option in ("--tcp-established", "--pre-dump", "--parent-path=x", "--lazy-pages", "--page-server=x:1",
                       "--status-fd=3"):
            for command in ("checkpoint", "restore"):
                self.refuse([command, option, ID], option.split("=")[0] + " is not supported")

    def test_only_a_container_that_has_started_is_saved(self):
        self.refuse(["checkpoint", ID], "does not exist")
        self.create("true")
        self.refuse(["checkpoint", ID], "which is created")
        self.assertFalse((self.bundle.path / "checkpoint").exists())

    def test_a_shared_sandbox_is_neither_saved_nor_restored_into(self):
        self.start(COUNTER)
        self.checkpoint("--leave-running")
        (namespace,) = [entry for entry in self.config["linux"]["namespaces"] if entry["type"] == "ipc"]
        namespace["path"] = f"/proc/{self.state()['pid']}/ns/ipc"
        self.refuse_restore("into the sandbox of another")
        member = self.spawn("run", "member")
        self.read_until(member.stdout.fileno(), "ready\n")
        self.refuse_checkpoint("shares its sandbox")
        self.refuse(["checkpoint", "member"], "shares its sandbox")
        self.count_to(1)

    def test_hooks_run_as_for_any_container(self):
        self.start(COUNTER)
        self.checkpoint()
        log = self.bundle.path / "hooks"
        names = ["prestart", "createRuntime", "poststart", "poststop"]
        self.config["hooks"] = {name: [{"path": "/bin/sh", "args": ["sh", "-c", f"echo {name} >>{log}"]}]
                                for name in names}
        self.assertEqual(self.output_of_clone("\n"), "1\n")
        self.assertEqual(log.read_text().split(), names)

    def test_explain_names_the_image(self):
        self.start(COUNTER)
        self.cycle()
        credentials = json.loads(self.succeed("explain", "--json", ID))["credentials"]
        self.assertIn(("image", str(self.image)), [(found["kind"], found["subject"]) for found in credentials])

    def test_cpu_level_narrows_what_a_host_must_have(self):
        self.start(COUNTER)
        self.refuse(["checkpoint", "--cpu-level", "5", ID], "--cpu-level", "1, 2, 3 or 4")
        for options, is_required in ([], True), (["--cpu-level", "1"], False):
            self.checkpoint("--leave-running", *options)
            self.assertEqual(b"ssse3" in next(self.image.glob("*.0")).read_bytes(), is_required)
        self.assertEqual(self.output_of_clone("\n"), "1\n")

    def test_an_image_moves_between_the_platforms(self):
        self.start(COUNTER)
        for count, platform in enumerate(["ptrace", "ptrace", "systrap"], 1):
            self.checkpoint()
            self.bundle.options = ["--platform", platform]
            self.restore()
            self.count_to(count)


class Rootless(CheckpointTest, Users):
    def test_a_user_saves_and_restores(self):
        self.map_ids(OWN_ID)
        self.set_script(COUNTER)
        self.become_user()
        self.start()
        self.cycle()
        self.count_to(1)
        give(self.image, 0)
        self.refuse(["restore", "--image-path", self.image, "clone"], "cannot read", "permission denied")


class Paused(CheckpointTest, CgroupTest):
    def pause_a_writer(self):
        """Gives the file that it was appending to as fast as it could."""
        self.start("echo ready; while :; do echo; done >/lines")
        lines = self.bundle.rootfs / "lines"
        self.wait_until(lambda: lines.exists() and lines.stat().st_size)
        self.succeed("pause", ID)
        return lines

    def test_it_stays_paused_and_never_runs_meanwhile(self):
        lines = self.pause_a_writer()
        size = lines.stat().st_size
        self.checkpoint("--leave-running")
        self.assertEqual(self.state()["status"], "paused")
        self.assertTrue({"FROZEN\n", "1\n"} & {path.read_text() for folder in self.folders()
                                               for name in ("freezer.state", "cgroup.freeze")
                                               for path in folder.glob(name)})
        self.assertEqual(lines.stat().st_size, size)
        self.succeed("resume", ID)
        self.wait_until(lambda: lines.stat().st_size > size)

    def test_one_of_an_older_release_is_refused_before_it_is_thawed(self):
        self.pause_a_writer()
        path = self.bundle.state_root / ID / "runsc-c.json"
        state = json.loads(path.read_text())
        del state["summary"]
        path.write_text(json.dumps(state))
        self.refuse(["checkpoint", ID], "older runsc-c")

    def test_its_image_runs(self):
        lines = self.pause_a_writer()
        size = lines.stat().st_size
        self.checkpoint()
        self.assertEqual(self.folders(), [])
        self.restore()
        self.wait_until(lambda: lines.stat().st_size > size)


class FakeSentry(CheckpointTest):
    """The test takes the place of the container's control socket."""

    CHECKPOINT, REPLY, DATA = 56, 128, 130  # abi/wire/control.h

    def setUp(self):
        super().setUp()
        self.image = self.bundle.path / "images/first"

    def frame(self, kind, body):
        return struct.pack("<IHH", len(body), 1, kind) + body

    def data(self, part, offset, content=b"x"):
        return self.frame(self.DATA, struct.pack("<IQ", part, offset) + content)

    @contextlib.contextmanager
    def answering(self, **streams):
        """Gives a checkpoint command and its connection."""
        control = self.bundle.state_root / ID / "control"
        control.unlink()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(control))
            listener.listen()
            command = self.spawn("checkpoint", "--image-path", self.image, ID, **streams)
            listener.settimeout(TIMEOUT_SECONDS)
            with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                self.assertEqual(connection.recv(12), self.frame(self.CHECKPOINT, bytes(4)))
                yield command, connection

    def complaint_about(self, *messages):
        with self.answering() as (command, connection):
            connection.sendall(b"".join(messages))
        self.assertEqual(self.finish(command), 1)
        self.assertFalse(self.image.parent.exists())
        return os.read(command.stderr.fileno(), 4096).decode()

    def test_its_stream_is_bounded(self):
        self.start(COUNTER)
        success = self.frame(self.REPLY, bytes(4))
        for words, messages in [("more than 65536 parts", [self.data(65536, 0)]),
                                ("too many holes", [self.data(0, 2 ** 63)]),
                                ("too many holes", [self.data(part, 200 << 20) for part in range(2)]),
                                ("malformed", [self.data(0, 8), self.data(0, 8)]),
                                ("malformed", [self.frame(self.DATA, bytes(5))]),
                                ("malformed", [self.data(1, 0), success]),
                                ("cannot read", [self.data(0, 0, bytes(2 << 20))]),
                                ("ended before it answered", [self.data(0, 0)])]:
            self.assertIn(words, self.complaint_about(*messages))
        self.count_to(1)

    def test_a_slow_save_shows_progress_on_a_terminal(self):
        self.start(COUNTER)
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        offsets = itertools.count()
        with self.answering(stderr=slave) as (_, connection):
            self.wait_until(lambda: connection.sendall(self.data(0, next(offsets))) or
                            select.select([master], [], [], 0)[0])
        self.read_until(master, "\rrunsc-c: saving: 0 MiB")
        self.read_until(master, "\r\033[Krunsc-c: container not running")

    def test_it_cannot_keep_delete_waiting(self):
        self.start(COUNTER)
        sentry = self.host_process("sentry")
        with self.answering():
            delete = self.spawn("delete", "--force", ID)
            self.wait_until(lambda: not is_alive(sentry))
        self.assertEqual(self.finish(delete), 0)
