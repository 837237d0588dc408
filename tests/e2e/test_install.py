"""install, uninstall, check, and what is made from the command's help."""
import json
import re
import subprocess

from e2e.case import SandboxTest
from e2e.test_rootless import Users

SETTINGS = (b'\xef\xbb\xbf{\r\n\t"mtu": 1.5e3, "big": 12345678901234567890123,\r\n'
            b'\t"labels": ["a=\\"runtimes\\": {}", "\\u00e9"]\r\n}\r\n')


class Install(SandboxTest):
    def setUp(self):
        super().setUp()
        self.file = self.bundle.path / "docker/daemon.json"

    def write(self, content):
        self.file.parent.mkdir(exist_ok=True)
        self.file.write_bytes(content)

    def change(self, command, *more):
        return self.succeed(command, "--file", self.file, *more)

    def runtimes(self):
        return json.loads(self.file.read_bytes())["runtimes"]

    def test_everything_else_is_kept_byte_for_byte(self):
        self.write(SETTINGS)
        self.file.chmod(0o640)
        self.assertIn('"runsc-c"', self.change("install", "--dry-run"))
        self.assertEqual((self.file.read_bytes(), list(self.file.parent.iterdir())), (SETTINGS, [self.file]))
        self.assertIn(f'BinaryName = "{self.runtime}"', self.change("install"))
        self.assertEqual(json.loads(self.file.read_bytes()),
                         json.loads(SETTINGS) | {"runtimes": {"runsc-c": {"path": str(self.runtime)}}})
        self.assertIn("needs no change", self.change("install"))
        self.change("uninstall")
        self.assertEqual(self.file.read_bytes(), SETTINGS)
        self.assertEqual(self.file.with_suffix(".json.backup").read_bytes(), SETTINGS)
        self.assertEqual([path.stat().st_mode & 0o777 for path in self.file.parent.iterdir()], [0o640] * 3)

    def test_a_persons_draft_is_kept(self):
        self.write(b"{}")
        draft = self.file.with_suffix(".json.new")
        draft.write_bytes(SETTINGS)
        self.change("install")
        self.assertEqual(draft.read_bytes(), SETTINGS)

    def test_other_runtimes_and_arguments_stay(self):
        self.write(b'{"runtimes": {"runsc-c": {"path": "/old", "runtimeArgs": ["--debug"]}, "crun": {"path": "crun"}}}')
        self.change("install")
        self.change("install", "--name", "offline", "--", "--network=none")
        others = {"crun": {"path": "crun"}, "offline": {"path": str(self.runtime), "runtimeArgs": ["--network=none"]}}
        self.assertEqual(self.runtimes(), others | {"runsc-c": {"path": str(self.runtime), "runtimeArgs": ["--debug"]}})
        self.refuse(["install", "--file", self.file, "daemon.json"], "not a global option")
        self.change("uninstall")
        self.assertEqual(self.runtimes(), others)

    def test_a_file_may_be_missing_blank_or_a_link(self):
        self.assertIn("has no runtime", self.change("uninstall"))
        self.assertFalse(self.file.parent.exists())
        for content in None, b"\n", b"{}", b'{"runtimes": null}':
            if content:
                self.write(content)
            self.change("install")
            self.assertEqual(list(self.runtimes()), ["runsc-c"])
        link = self.bundle.path / "link"
        link.symlink_to(self.file)
        self.succeed("uninstall", "--file", link)
        self.assertEqual((link.is_symlink(), json.loads(self.file.read_bytes())), (True, {}))

    def test_what_docker_could_not_read_is_refused(self):
        for command, content, words in [
                ("install", b'{\n"a": 1,}', "line 2"), ("install", b"[]", "object"),
                ("install", b'{"runtimes": []}', '"runtimes" must be an object'),
                ("install", b'{"runtimes": {}, "runtimes": {}}', "twice"),
                ("uninstall", b'{"default-runtime": "runsc-c", "runtimes": {"runsc-c": {}}}', "default-runtime")]:
            self.write(content)
            self.refuse([command, "--file", self.file], words)
            self.assertEqual((self.file.read_bytes(), list(self.file.parent.iterdir())), (content, [self.file]))


class Check(Users):
    def test_this_host_passes_for_root_and_for_a_user(self):
        self.assertRegex(self.succeed("check"), r"ok +a sandbox +ran /bin/sh.*\nThis host can run sandboxes.\n\Z")
        self.become_user()
        self.assertIn("ran /bin/sh, rootless", self.succeed("check"))

    def test_a_fault_comes_with_its_cure(self):
        """The limit is lowered in a user namespace of the test's own, not on the host."""
        script = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" check'
        done = subprocess.run(["unshare", "--map-root-user", "sh", "-c", script, self.runtime],
                              capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, "(?s)FAULT +user namespaces +are denied: sysctl user.max.*cannot run sandboxes")


class Manual(SandboxTest):
    def complete(self, *words):
        script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _runsc_c "$1"; echo "${COMPREPLY[@]}"')
        return subprocess.check_output(["bash", "-c", script, self.runtime.with_name("runsc-c.bash"), self.runtime,
                                        *words], text=True).split()

    def test_bash_completes_commands_options_and_containers(self):
        self.create("true")
        self.assertEqual(self.complete("--log", "state", "sta"), ["start", "state"])
        self.assertEqual(self.complete("spec", "--r"), ["--rootless"])
        self.assertEqual(self.complete("--root", self.bundle.state_root, "kill", ""), ["box"])

    def test_the_man_page_has_every_option(self):
        page = self.runtime.with_name("runsc-c.1").read_text().replace("\\-", "-")
        for command in [], ["exec"], ["update"]:
            for option in re.findall(r"^ +(?:-\w, )?(--\S+)", self.succeed(*command, "--help"), re.MULTILINE):
                self.assertRegex(page, rf"\\fB\\&{option}[,\\]")
