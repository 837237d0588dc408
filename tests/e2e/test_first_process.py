"""What is special about process 1."""
from e2e.case import ID, SandboxTest


class FirstProcess(SandboxTest):
    def test_it_has_no_parent_and_leads_a_session(self):
        self.assertEqual(self.output_of("echo $$ $PPID $(cut -d' ' -f5,6 /proc/1/stat)"), "1 0 1 1\n")

    def test_it_gets_only_the_signals_that_it_handles(self):
        script = "trap 'echo caught' USR1; for s in KILL STOP TERM SEGV USR1; do kill -$s 1; done; echo alive"
        self.assertEqual(self.output_of(script), "caught\nalive\n")

    def test_it_adopts_orphans(self):
        script = "orphan=$(sleep 100 >&- & echo $!); cut -d' ' -f4 /proc/$orphan/stat"
        self.assertEqual(self.output_of(script), "1\n")

    def test_a_signal_to_everyone_spares_it_and_the_sender(self):
        script = ("mkfifo /tmp/up; sh -c 'echo > /tmp/up; exec sleep 100' & read _ < /tmp/up; trap 'echo hit' TERM; "
                  "sh -c 'kill -TERM -1; echo sent'; wait $! 2>&-; echo $?")
        self.assertEqual(self.output_of(script), "sent\n143\n")

    def test_it_can_be_stopped_from_outside(self):
        command = self.run_in_background("(echo ready; "
                                         "until grep -q ') T' /proc/1/stat; do sleep 0.01; done; echo stopped) & "
                                         "wait; exit 3")
        self.succeed("kill", ID, "STOP")
        self.read_until(command.stdout.fileno(), "stopped\n")
        self.succeed("kill", ID, "CONT")
        self.assertEqual(self.finish(command), 3)
