"""create, start, state, kill, delete and list, as containerd and podman use them."""
import datetime
import json
import os
import signal

from e2e.case import ID, WAIT_FOREVER, SandboxTest, descendants_of, is_alive


class Lifecycle(SandboxTest):
    def test_each_step(self):
        self.config["annotations"] = {"owner": "a \"quoted\"\nname"}
        pid_file = self.bundle.path / "pid"
        command = self.create("touch /started; read line; echo got $line", "--pid-file", pid_file)
        state = self.state()
        datetime.datetime.fromisoformat(state.pop("created"))
        self.assertEqual(state, {
            "ociVersion": "1.2.0", "id": ID, "pid": int(pid_file.read_text()), "status": "created",
            "bundle": str(self.bundle.path), "rootfs": str(self.bundle.rootfs),
            "annotations": self.config["annotations"], "owner": ""})
        self.assertTrue(pid_file.read_text().isdigit())
        self.assertFalse((self.bundle.rootfs / "started").exists())

        self.succeed("start", ID)
        self.assertEqual(self.state()["status"], "running")
        self.refuse(["start", ID], "running")
        self.refuse(["delete", ID], "running", "--force")
        self.assertEqual(command.communicate(b"it\n"), (b"got it\n", b""))
        self.wait_for_status("stopped")
        self.assertEqual(self.state()["pid"], 0)
        self.refuse(["kill", ID], "container not running")
        self.refuse(["start", ID], "stopped")
        self.succeed("delete", ID)
        self.assert_nothing_left()

    def test_a_missing_container(self):
        for name in ("state", "start", "kill", "delete"):
            self.refuse([name, "absent"], "absent", "does not exist")
        self.succeed("delete", "--force", "absent")

    def test_kill_takes_names_and_numbers(self):
        command = self.run_in_background(f"trap 'echo usr1' USR1; trap 'exit 3' TERM; {WAIT_FOREVER}")
        for spelling in ("USR1", "SIGUSR1", "usr1", "10"):
            self.succeed("kill", ID, spelling)
            self.read_until(command.stdout.fileno(), "usr1\n")
        self.refuse(["kill", ID, "SIGNOPE"], "unknown signal")
        self.refuse(["kill", ID, "65"], "0 to 64")
        self.succeed("kill", ID)
        self.assertEqual(self.finish(command), 3)

    def test_kill_with_sigkill_gives_137(self):
        command = self.run_in_background()
        self.succeed("kill", ID, "KILL")
        self.assertEqual((self.finish(command), command.stderr.read()), (137, b""))
        self.assert_nothing_left()

    def test_kill_all_reaches_every_process(self):
        command = self.run_in_background("sh -c 'echo ready; exec sleep 1000'; exit $?")
        self.succeed("kill", "--all", ID, "USR2")
        self.assertEqual(self.finish(command), 128 + signal.SIGUSR2)

    def test_signals_to_the_pid_reach_the_guest(self):
        command = self.run_in_background(f"trap 'exit 5' HUP; {WAIT_FOREVER}")
        os.kill(self.state()["pid"], signal.SIGHUP)
        self.assertEqual(self.finish(command), 5)

    def test_delete_ends_a_created_container(self):
        self.create("touch /started")
        self.succeed("delete", ID)
        self.assertFalse((self.bundle.rootfs / "started").exists())
        self.assert_nothing_left()

    def test_forced_delete_ends_a_detached_container(self):
        self.set_script(WAIT_FOREVER)
        command = self.spawn("run", "--detach", ID)
        self.assertEqual(self.finish(command), 0)
        self.read_until(command.stdout.fileno(), "ready\n")
        processes = descendants_of(self.state()["pid"])
        self.succeed("delete", "--force", ID)
        self.assertEqual(list(filter(is_alive, processes)), [])
        self.assert_nothing_left()

    def test_forced_delete_clears_an_interrupted_create(self):
        (self.bundle.state_root / ID).mkdir(parents=True)
        self.succeed("delete", "--force", ID)
        self.assert_nothing_left()

    def test_only_the_guest_holds_its_streams(self):
        command = self.create("exec >&- 2>&-; read line")
        self.succeed("start", ID)
        self.assertEqual(command.stdout.read() + command.stderr.read(), b"")
        self.assertEqual(self.state()["status"], "running")

    def test_the_pid_has_the_containers_namespaces(self):
        self.create("true")
        for kind in ("net", "ipc", "uts", "mnt"):
            self.assertNotEqual(os.readlink(f"/proc/{self.state()['pid']}/ns/{kind}"),
                                os.readlink(f"/proc/self/ns/{kind}"))
        self.assertTrue(os.path.samefile(f"/proc/{self.state()['pid']}/root/bin", self.bundle.rootfs / "bin"))

    def test_one_of_several_racing_commands_wins(self):
        self.set_script(WAIT_FOREVER)
        for name in ("create", "start"):
            racers = [self.spawn(name, ID) for _ in range(4)]
            self.assertEqual(sorted(map(self.finish, racers)), [0, 1, 1, 1])
        racers = [self.spawn("delete", "--force", ID) for _ in range(4)]
        self.assertEqual(list(map(self.finish, racers)), [0, 0, 0, 0])
        self.assert_nothing_left()

    def test_list_skips_other_runtimes_containers(self):
        self.assertEqual(json.loads(self.succeed("list", "--format", "json")), [])
        self.create("true")
        foreign = self.bundle.state_root / "foreign"
        foreign.mkdir()
        (foreign / "state.json").write_text("{}")
        self.assertEqual(json.loads(self.succeed("list", "--format=json")), [self.state()])
        self.assertEqual(self.succeed("list", "-q"), f"{ID}\n")
        self.assertRegex(self.succeed("list"), rf"ID +PID +STATUS.*\n{ID} +\d+ +created")
        self.succeed("delete", "--force", "foreign")
        self.assertTrue((foreign / "state.json").exists())

    def test_state_from_a_newer_release_is_not_misread(self):
        self.create("true")
        path = self.bundle.state_root / ID / "runsc-c.json"
        saved = path.read_text()
        self.addCleanup(path.write_text, saved)
        path.write_text(json.dumps(json.loads(saved) | {"version": 1000}))
        self.refuse(["state", ID], "newer runsc-c")

    def test_errors_reach_the_json_log_as_one_record(self):
        log = self.bundle.path / "log.json"
        self.refuse(["--log", log, "--log-format=json", "state", "absent"], "does not exist")
        record = json.loads(log.read_text())
        self.assertEqual((record["level"], record["msg"]), ("error", "container absent does not exist"))
        datetime.datetime.fromisoformat(record["time"])

    def test_version_and_help(self):
        self.assertRegex(self.succeed("--version"), r"\Arunsc-c version \d.*\ncommit: .+\nspec: 1\.")
        self.assertIn("create", self.succeed("--help"))
        self.assertIn("--console-socket", self.succeed("create", "--help"))

    def test_features(self):
        features = json.loads(self.succeed("features"))
        self.assertIn("rro", features["mountOptions"])
        self.assertIn("CAP_CHECKPOINT_RESTORE", features["linux"]["capabilities"])
