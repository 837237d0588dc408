"""What the Sentry does when the host ends a guest's process, as its OOM killer would."""
import os
import signal

from e2e.case import SandboxTest, children_of, process_status


class StubTest(SandboxTest):
    def test_a_sleeping_process_that_the_host_kills_ends_alone(self):
        command = self.run_in_background(
            "(sleep 1000 & large=$(yes | head -c 8000000); echo ready; wait); echo status $?")
        stubs = children_of(self.host_process("sentry"))
        sizes = {stub: int(process_status(stub).get("RssAnon", "0").split()[0]) for stub in stubs}
        os.kill(max(sizes, key=sizes.get), signal.SIGKILL)
        self.read_until(command.stdout.fileno(), "status 137\n")
        self.assertEqual(self.finish(command), 0)
