"""Bad input gives one clear error, and leaves nothing behind."""
import copy
import json

from bundle import bind, mount
from e2e.case import ID, SandboxTest


class BadInput(SandboxTest):
    def assert_refused(self, *words):
        for name in ("run", "create"):
            self.refuse([name, ID], *words)
            self.assert_nothing_left()

    def assert_text_refused(self, content, *words):
        (self.bundle.path / "config.json").write_bytes(content)
        self.assert_refused("config.json", *words)

    def assert_setting_refused(self, place, value, *words):
        """`place` is a path with dots into config.json."""
        config = parent = copy.deepcopy(self.config)
        *way, name = place.split(".")
        for step in way:
            parent = parent.setdefault(step, {})
        parent[name] = value
        (self.bundle.path / "config.json").write_text(json.dumps(config))
        with self.subTest(place):
            self.assert_refused(*words or [place])

    def assert_program_refused(self, content, mode, *words):
        program = self.bundle.rootfs / "program"
        program.write_bytes(content)
        program.chmod(mode)
        self.assert_setting_refused("process.args", ["/program"], "/program", *words)

    def test_no_config(self):
        self.assert_refused("config.json", "no such file or directory")
        self.refuse(["run", "--bundle", "absent", ID], "absent", "no such file or directory")

    def test_malformed_config(self):
        self.assert_text_refused(b"", "is empty")
        self.assert_text_refused(b'{\n  "root": oops\n}', "line 2, column 11")
        self.assert_text_refused(b'{"root": {"path": "rootfs"', "ends too early")
        self.assert_text_refused(b"{} {}", "line 1, column 4")
        self.assert_text_refused(b"[]", "must hold a JSON object")
        self.assert_text_refused("{}".encode("utf-16"), "UTF-8")
        self.assert_text_refused(b'{"hostname": "a\\u0000b"}', "column 16", "zero character")
        self.assert_text_refused(b'{"process": {}, "process": {}}', "process appears twice")
        self.assert_text_refused(b"[" * 100000, "not valid JSON")
        self.assert_text_refused(b" " * (17 << 20), "larger than 16 MiB")

    def test_wrong_types(self):
        for place, value in [("process", []), ("process.args", "sh"), ("process.terminal", "yes"),
                             ("process.user.uid", "root"), ("process.user.gid", -1),
                             ("process.user.umask", 1.5), ("root.readonly", 1), ("hostname", 7),
                             ("mounts", {}), ("annotations.key", 1), ("linux.maskedPaths", "/a")]:
            self.assert_setting_refused(place, value, f"{place} must be")
        self.assert_setting_refused("process.env", ["A=b", 1], "env[1] must be a string, not a number")
        self.assert_setting_refused("mounts", [None], "mounts[0] must be an object")

    def test_wrong_values(self):
        self.assert_setting_refused("ociVersion", "2.0.0")
        self.assert_setting_refused("process", None, 'lacks "process"')
        self.assert_setting_refused("process.args", [])
        self.assert_setting_refused("process.cwd", "relative")
        self.assert_setting_refused("process.env", ["NAME"])
        self.assert_setting_refused("process.rlimits", [{"type": "RLIMIT_X"}], "RLIMIT_X")
        self.assert_setting_refused("process.rlimits", [{"type": "RLIMIT_AS", "soft": 2, "hard": 1}])
        self.assert_setting_refused("hostname", "h" * 65)
        self.assert_setting_refused("linux.namespaces", [{"type": "pid"}] * 2)
        self.assert_setting_refused("linux.sysctl", {"no.such": "1"}, "no.such")

    def test_restrictions_that_are_not_enforced(self):
        self.assert_setting_refused("linux.intelRdt", {"closID": "a"})
        self.assert_setting_refused("linux.uidMappings", [{"containerID": 0, "hostID": 1000, "size": 1}])
        self.assert_setting_refused("linux.resources.rdma", {"card": {"hcaHandles": 1}})
        self.assert_setting_refused("linux.namespaces", [{"type": "pid", "path": "/proc/self/ns/pid"}],
                                    "pid namespace /proc/self/ns/pid")
        self.assert_setting_refused("process.scheduler", {"policy": "SCHED_IDLE"})

    def test_bad_rootfs(self):
        self.assert_setting_refused("root.path", "absent", "rootfs", "absent", "no such file or directory")
        self.assert_setting_refused("root.path", "config.json", "rootfs", "not a directory")

    def test_bad_mounts(self):
        for entry, word in [(bind("/absent/source", "/a"), "/absent/source"),
                            (bind(self.bundle.path, "/a", "idmap"), "idmap"),
                            (bind(self.bundle.path, "/bin/busybox"), "/bin/busybox"),
                            (mount("/a", "ext4"), "ext4"),
                            (mount("/a", "tmpfs", "size=lots"), "size=lots"),
                            (mount("/a", "proc", "hidepid=2"), "hidepid=2")]:
            self.assert_setting_refused("mounts", [entry], word)

    def test_missing_program(self):
        self.assert_setting_refused("process.args", ["absent"], "absent", "executable file not found in")
        self.assert_setting_refused("process.args", ["/absent"], "/absent", "no such file or directory")
        self.assert_setting_refused("process.cwd", "/bin/busybox", "/bin/busybox", "not a directory")

    def test_unusable_program(self):
        whole = (self.bundle.rootfs / "bin/busybox").read_bytes()
        self.assert_program_refused(whole, 0o644, "permission denied")
        self.assert_program_refused(b"", 0o755, "exec format error")
        self.assert_program_refused(whole[:100], 0o755)
        self.assert_program_refused(whole[:18] + b"\xb7\0" + whole[20:], 0o755, "exec format error")
        self.assert_program_refused(b"#!/absent\n", 0o755, "no such file or directory")

    def test_names_stay_text(self):
        self.assert_setting_refused("process.args", ["/a\x1b[2J\nb"], "/a\\x1b[2J\\x0ab")

    def test_bad_ids(self):
        self.bundle.save()
        for bad in ("", ".", "..", "../up", "a/b", "a b", "x" * 256):
            self.refuse(["run", bad], "not a valid container id")
        self.assert_nothing_left()

    def test_a_duplicate_id_spares_the_first(self):
        self.create("true")
        before = self.state()
        self.refuse(["run", ID], ID, "already exists")
        self.assertEqual(self.state(), before)

    def test_bad_command_lines(self):
        self.bundle.save()
        self.refuse(["frobnicate"], "unknown command")
        self.refuse(["run"], "too few")
        self.refuse(["state", "a", "b"], "too many")
        self.refuse(["run", "--frob", ID], "--frob")
        self.refuse(["run", ID, "--bundle"], "--bundle needs a value")
        self.refuse(["list", "--format", "xml"], "xml")
        self.refuse(["--strace", "run", ID], "--debug-log")
        self.refuse(["run", "--preserve-fds", "5", ID], "descriptor 3 is not open")
        self.refuse(["create", "--pid-file", "absent/pid", ID], "absent/pid")
        self.refuse(["create", "--console-socket", "socket", ID], "terminal")
        self.process["terminal"] = True
        self.bundle.save()
        self.refuse(["create", ID], "--console-socket")
        self.refuse(["create", "--console-socket", "absent", ID], "absent", "no such file or directory")
        self.assert_nothing_left()
