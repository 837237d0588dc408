"""What the tests under real container engines share. They run in the test bed."""
import os
import subprocess
import tempfile
import termios
from pathlib import Path

from e2e.case import CommandTest
from testbed import wait_until
from testbed.images import BUSYBOX

NAME = "box"
IDLE = "trap 'exit 3' TERM; echo ready; while :; do sleep 1000 & wait; done"
HOG = "awk 'BEGIN { for (s = \"x\";;) s = s s }'"


class EngineTest(CommandTest):
    """`engine` is a testbed.engines.Engine whose default runtime is runsc-c."""

    engine = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/lib")))
        self.folder.chmod(0o755)

    def run_script(self, script, *options, **more):
        return self.engine.run("run", "--rm", *options, BUSYBOX, "sh", "-c", script, **more)

    def output_of(self, script, *options, **more):
        done = self.run_script(script, *options, **more)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def remove_later(self, name):
        self.addCleanup(self.engine.run, "rm", "--force", name)
        self.addCleanup(self.engine.run, "kill", name)  # or podman would wait for it to stop

    def start(self, *options, script=IDLE, name=NAME):
        """Gives the container's id, once the script has printed "ready"."""
        self.remove_later(name)
        identity = self.engine.succeed("run", "--detach", "--name", name, *options, BUSYBOX, "sh", "-c", script)
        self.wait_for_log("ready\n", name)
        return identity.strip()

    def wait_for_log(self, text, name=NAME):
        wait_until(lambda: text in self.engine.succeed("logs", name), f"the output {text!r}")

    def execute(self, script, *options):
        return self.engine.succeed("exec", *options, NAME, "sh", "-c", script)

    def state(self, name=NAME):
        return self.engine.inspect(name)["State"]

    def on_terminal(self, *arguments):
        """Starts the client as a shell would. Gives it, and the terminal's master."""
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        client = self.enterContext(subprocess.Popen(["setsid", "--ctty", *self.engine.command, *arguments],
                                                    stdin=slave, stdout=slave, stderr=slave))
        self.addCleanup(client.kill)
        return client, master

    def use_shell(self, *arguments):
        """`arguments` start an interactive shell, whose prompt must be "prompt>"."""
        client, master = self.on_terminal(*arguments)
        self.read_until(master, "prompt>")
        os.write(master, b"tty; sh -c 'echo $((6 * 7)); exec sleep 1000'\r")
        self.assertIn("/dev/pts/", self.read_until(master, "42\r\n"))
        os.write(master, b"\x03")
        self.read_until(master, "prompt>")
        termios.tcsetwinsize(master, (31, 91))
        os.write(master, b"until [ \"$(stty size)\" = '31 91' ]; do sleep 0.1; done; exit 9\r")
        self.assertEqual(self.finish(client), 9)
