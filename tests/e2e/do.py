"""What the tests of `do`, reviews and `explain` share: a user with no account, and a scratch home."""
import os
import subprocess

from bundle import TIMEOUT_SECONDS
from e2e.test_rootless import USER, Users, give

PATH = "/usr/bin:/bin"


class DoTest(Users):
    """The working directory is `project`, in `home`. Commands run as USER unless `is_root`."""

    is_root = False

    def setUp(self):
        super().setUp()
        self.home = self.bundle.path / "home"
        self.project = self.directory = self.home / "project"
        self.project.mkdir(parents=True)
        self.store = self.home / ".local/state/runsc-c"
        self.environment = {"HOME": str(self.home), "PATH": PATH}
        self.prefix = []
        if not self.is_root:
            self.become_user()

    def write(self, files, top=None):
        """A content of None makes a folder."""
        for name, content in files.items():
            path = (top or self.project) / name
            (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                path.write_text(content)
                path.chmod(0o755 if content.startswith("#!") else 0o644)
        give(top or self.project, 0 if self.is_root else USER)

    def runsc(self, *arguments, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run([*self.prefix, *self.bundle.command(*arguments)], cwd=self.directory,
                              env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS,
                              check=False, **options)

    def spawn(self, *arguments, **options):
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        command = self.enterContext(subprocess.Popen([*self.prefix, *self.bundle.command(*arguments)],
                                                     cwd=self.directory, env=self.environment, **options))
        self.addCleanup(command.kill)
        return command

    def shell(self, script, *flags):
        return self.succeed("do", *flags, "--", "sh", "-c", script)

    def fail_with(self, code, arguments, *words):
        done = self.runsc(*arguments)
        self.assertEqual(done.returncode, code, done.stderr)
        for word in words:
            self.assertIn(word, done.stderr)
        return done

    def start(self, script, *flags):
        """Gives the command and its container's id, once the script has printed "ready"."""
        command = self.spawn("do", *flags, "sh", "-c", script)
        self.read_until(command.stdout.fileno(), "ready\n")
        (container,) = self.bundle.containers()
        self.wait_until(lambda: '"running"' in self.succeed("state", container))
        return command, container


def tree_of(top):
    """Each path's mode, with a file's bytes or a link's target."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files):
            content = os.readlink(path) if os.path.islink(path) else None
            if content is None and os.path.isfile(path):
                with open(path, "rb") as file:
                    content = file.read().hex()
            found[os.path.relpath(path, top)] = [os.lstat(path).st_mode, content]
    return found
