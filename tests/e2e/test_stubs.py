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

    def test_each_is_reaped_when_several_of_many_end_at_once(self):
        self.run_in_background("mkfifo /tmp/gate; for i in $(seq 300); do read x </tmp/gate & done; echo ready; wait")
        sentry = self.host_process("sentry")
        victims = set(children_of(sentry)[100:120])
        self.assertEqual(len(victims), 20)
        for stub in victims:
            os.kill(stub, signal.SIGKILL)
        self.wait_until(lambda: victims.isdisjoint(children_of(sentry)))
        self.assertGreater(len(children_of(sentry)), 280)
