"""User namespaces, for root and for a user who has no account on the host."""
import json
import os
import shutil
import subprocess
from pathlib import Path

from bundle import bind
from e2e.case import ID, WAIT_FOREVER, SandboxTest, descendants_of, process_status
from e2e.network import SERVER, Namespace, NetworkTest, echo, set_network

USER, RANGE = 61234, 700000
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--groups=61235"]
OWN_ID = [(0, USER, 1)]
WITH_RANGE = [(0, USER, 1), (1, RANGE, 65536)]
REMAPPED = [(0, RANGE, 65536)]


def ranges(triples):
    return [dict(zip(("containerID", "hostID", "size"), triple)) for triple in triples]


def owner_of(path):
    status = os.lstat(path)
    return status.st_uid, status.st_gid


def give(path, owner):
    subprocess.run(["chown", "-hR", f"{owner}:{owner}", path], check=True)


class Users(SandboxTest):
    def map_ids(self, triples):
        self.config["linux"]["namespaces"].append({"type": "user"})
        self.config["linux"] |= {"uidMappings": ranges(triples), "gidMappings": ranges(triples)}

    def become_user(self, *prefix):
        """From here on, commands run as USER, from copies that the user can reach."""
        for name in ("runsc-c", "runsc-c-proxy"):
            shutil.copy(self.runtime.with_name(name), self.bundle.path)
        self.bundle.runtime = str(self.bundle.path / "runsc-c")
        give(self.bundle.path, USER)
        command = self.bundle.command
        self.bundle.command = lambda *arguments: [*prefix, *AS_USER, *command(*arguments)]

    def become_user_with_range(self):
        files = self.bundle.path / "etc"
        self.become_user("unshare", "--mount", "sh", "-c",
                         f'mount -t overlay -o lowerdir={files}:/etc overlay /etc && exec "$@"', "-")
        files.mkdir()
        (files / "passwd").write_text(f"tester:x:{USER}:{USER}::/:/bin/sh\n")
        for name in ("subuid", "subgid"):
            (files / name).write_text(f"tester:{RANGE}:65536\n")

    def assert_jailed(self, sentrys_user, gofers_user):
        stand_in, sentry, gofer = self.state()["pid"], self.host_process("sentry"), self.host_process("gofer")
        for pid in [sentry, *descendants_of(sentry)]:
            for kind in ("user", "pid", "mnt", "net", "ipc", "uts"):
                self.assertNotEqual(os.readlink(f"/proc/{pid}/ns/{kind}"), os.readlink(f"/proc/{stand_in}/ns/{kind}"))
            self.assertEqual(os.listdir(f"/proc/{pid}/root"), [])
            status = process_status(pid)
            self.assertEqual((status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)), ("2", "1", 0))
            self.assertEqual(set(status["Uid"].split() + status["Gid"].split()), {str(sentrys_user)})
        self.assertEqual(os.readlink(f"/proc/{gofer}/ns/user"), os.readlink(f"/proc/{stand_in}/ns/user"))
        self.assertNotEqual(os.readlink(f"/proc/{gofer}/ns/user"), os.readlink("/proc/self/ns/user"))
        status = process_status(gofer)
        self.assertEqual((status["Seccomp"], set(status["Uid"].split())), ("2", {str(gofers_user)}))
        self.assertFalse(Path(f"/proc/{gofer}/root{self.bundle.path}").exists())

    def live_through(self, sentrys_user, gofers_user):
        command = self.create(WAIT_FOREVER)
        self.succeed("start", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        self.assert_jailed(sentrys_user, gofers_user)
        self.assertEqual(self.succeed("exec", ID, "sh", "-c", "touch /made; stat -c %u:%g /made"), "0:0\n")
        self.assertEqual(owner_of(self.bundle.rootfs / "made"), (gofers_user, gofers_user))
        self.succeed("kill", ID, "KILL")
        self.wait_for_status("stopped")
        self.succeed("delete", ID)
        self.assert_nothing_left()


class Rootless(Users):
    def test_life_with_one_id(self):
        self.map_ids(OWN_ID)
        self.become_user()
        self.live_through(USER, USER)

    def test_life_with_a_range(self):
        self.map_ids(WITH_RANGE)
        self.become_user_with_range()
        self.live_through(RANGE + 65533, USER)
        self.bundle.grant("CAP_CHOWN")
        self.assertEqual(self.output_of("chown 5:6 /made; stat -c %u:%g /made"), "5:6\n")
        self.assertEqual(owner_of(self.bundle.rootfs / "made"), (RANGE + 4, RANGE + 5))

    def test_a_range_that_is_not_the_users_is_refused(self):
        self.map_ids([(0, USER, 1), (1, RANGE + 65536, 10)])
        self.become_user_with_range()
        self.bundle.save()
        self.refuse(["run", ID], "/etc/subuid")
        self.assert_nothing_left()

    def test_the_spec_runs_and_state_is_in_the_runtime_folder(self):
        self.become_user()
        self.succeed("spec", "--rootless")
        path = self.bundle.path / "config.json"
        config = json.loads(path.read_text())
        self.assertEqual(config["linux"]["uidMappings"], ranges(OWN_ID))
        config["process"] |= {"terminal": False, "args": ["id", "-u"]}
        path.write_text(json.dumps(config))
        done = subprocess.run([*AS_USER, self.bundle.runtime, "--rootless", "run", "--keep", ID], cwd=self.bundle.path,
                              env=os.environ | {"XDG_RUNTIME_DIR": str(self.bundle.path / "run")},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        self.assertEqual((done.stdout, done.stderr), ("0\n", ""))
        self.assertTrue((self.bundle.path / "run/runsc-c" / ID).is_dir())

    def test_a_hook_runs_in_the_containers_namespaces(self):
        self.map_ids(OWN_ID)
        self.config["linux"]["namespaces"].remove({"type": "ipc"})
        self.config["hooks"] = {"createContainer": [{"path": "/bin/sh", "args": [
            "sh", "-c", f"cd {self.bundle.rootfs}; id -u >seen"]}]}
        self.become_user()
        self.assertEqual(self.output_of("cat /seen"), "0\n")

    def test_what_the_user_cannot_have_is_refused(self):
        self.become_user()
        self.bundle.save()
        self.refuse(["run", ID], "spec --rootless")
        self.map_ids(OWN_ID)
        self.config["linux"]["cgroupsPath"] = f"/{self.bundle.path.name}"
        self.assertEqual(self.output_of("echo ran"), "ran\n")
        self.refuse(["--rootless=false", "run", ID], "cannot make the cgroup")
        self.config["linux"]["resources"] = {"memory": {"limit": 1 << 30}}
        self.bundle.save()
        self.refuse(["run", ID], "cannot be enforced")
        self.assert_nothing_left()


class RootlessNetwork(Users, NetworkTest):
    def test_a_policy_holds_where_the_namespace_has_no_root(self):
        self.process["user"] = {"uid": USER, "gid": USER}
        self.map_ids([(USER, USER, 1)])
        self.config["linux"]["namespaces"].remove({"type": "network", "path": self.inside.path})
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"egress": {"allow": [f"{SERVER}:7"]}}))
        self.become_user("nsenter", f"--net={self.inside.path}")
        allowed, denied = (self.outside.serve(SERVER, port, echo) for port in (7, 8))
        self.assertEqual(self.python("""
            with create_connection((SERVER, 7)) as made:
                made.send(b"hello")
                print(os.getuid(), made.recv(5), error_of(create_connection, (SERVER, 8)) is not None)
            """, "--policy", policy, "--audit-log", "audit.log"), f"{USER} b'hello' True\n")
        self.assertEqual((len(allowed), denied), (1, []))
        self.assertIn("no rule allows it", (self.bundle.path / "audit.log").read_text())

    def test_a_remapped_container_joins_the_hosts_namespace_under_a_policy(self):
        self.map_ids(REMAPPED)
        give(self.bundle.rootfs, RANGE)
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"egress": {"allow": [f"{SERVER}:7"]}}))
        policy.chmod(0o600)
        self.outside.serve(SERVER, 7, echo)
        self.python("\n create_connection((SERVER, 7))", "--policy", policy)

    def test_a_running_sandbox_takes_its_first_policy(self):
        self.map_ids(OWN_ID)
        set_network(self.config, None)
        policy = self.bundle.path / "policy.json"
        policy.write_text(json.dumps({"egress": {}}))
        self.become_user()
        command = self.python_in_background("""
            print("ready")
            input()
            assert error_of(socket().connect, (SERVER, 7)) == 'EACCES'""")
        self.wait_for_status("running")
        self.succeed("policy", "set", ID, policy)
        self.expect_success(command)

    def test_a_namespace_of_its_own_can_be_reached(self):
        self.map_ids(OWN_ID)
        set_network(self.config, None)
        self.bundle.grant("CAP_NET_BIND_SERVICE")
        self.become_user()
        command = self.python_in_background("""
            listener = create_server(("", 80))
            print("ready")
            listener.accept()[0].send(b"hello")
            input()""")
        self.wait_for_status("running")
        own = self.enterContext(Namespace(f"/proc/{self.state()['pid']}/ns/net"))
        self.assertEqual(own.connect("127.0.0.1", 80).recv(5), b"hello")
        self.expect_success(command)


class Remapped(Users):
    def setUp(self):
        super().setUp()
        self.map_ids(REMAPPED)
        give(self.bundle.rootfs, RANGE)

    def test_life(self):
        self.live_through(RANGE + 65534, RANGE)

    def test_the_hosts_root_owns_what_the_guests_cannot_write(self):
        volume = self.bundle.path / "private/volume"
        volume.mkdir(parents=True)
        volume.parent.chmod(0o700)
        self.config["mounts"].append(bind(volume, "/volume"))
        self.bundle.grant("CAP_DAC_OVERRIDE")
        self.assertEqual(self.output_of("stat -c %u /volume; touch /volume/file 2>&1; true"),
                         "65534\ntouch: /volume/file: Permission denied\n")

    def test_a_mount_can_map_ids(self):
        volume = self.bundle.path / "volume"
        volume.mkdir()
        self.config["mounts"] += [bind(volume, "/plain", "idmap"), bind(volume, "/shifted", "ro") | {
            name: ranges([(0, RANGE + 7, 1)]) for name in ("uidMappings", "gidMappings")}]
        script = "touch /plain/file; stat -c %u /plain/file /shifted/file; touch /shifted/file 2>&1; true"
        self.assertEqual(self.output_of(script), "0\n7\ntouch: /shifted/file: Read-only file system\n")
        self.assertEqual(owner_of(volume / "file"), (0, 0))

    def test_a_namespace_is_joined_by_path(self):
        self.run_in_background()
        path = f"/proc/{self.state()['pid']}/ns/user"
        self.config["linux"]["namespaces"][-1]["path"] = path
        del self.config["linux"]["uidMappings"], self.config["linux"]["gidMappings"]
        self.set_script("touch /second")
        self.succeed("run", "second")
        self.assertEqual(owner_of(self.bundle.rootfs / "second"), (RANGE, RANGE))

    def test_a_namespaces_owner_cannot_look_into_roots_stand_in(self):
        holder = self.enterContext(subprocess.Popen([*AS_USER, "unshare", "--user", "sh", "-c", "echo; cat"],
                                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        holder.stdout.readline()
        for name in "uid_map", "gid_map":
            Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {RANGE} 65536")
        self.config["linux"]["namespaces"][-1]["path"] = f"/proc/{holder.pid}/ns/user"
        self.run_in_background()
        for pid, status in (holder.pid, 0), (self.state()["pid"], 1):
            done = subprocess.run([*AS_USER, "readlink", f"/proc/{pid}/cwd"], stdout=subprocess.DEVNULL, check=False)
            self.assertEqual(done.returncode, status)

    def test_bad_maps_are_named(self):
        for triples, words in [([], "needs \"uidMappings\""), ([(0, RANGE, 0)], "at least one id"),
                               ([(0, RANGE, 9), (8, 1000, 1)], "uidMappings[1] overlaps"),
                               ([(1, RANGE, 9)], "does not map process.user.uid"),
                               ([(0, 0, 1)], "other than the host's root")]:
            self.config["linux"]["uidMappings"] = ranges(triples)
            self.bundle.save()
            self.refuse(["run", ID], words)
        self.assert_nothing_left()
