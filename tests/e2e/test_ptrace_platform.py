"""--platform=ptrace. The syscall-compat programs run on it too."""
import ctypes
import os
import signal
import struct

from .case import ID, SandboxTest, children_of, process_status

PTRACE = "--platform=ptrace"
LOAD, EQUALS, HAS_BITS, GIVE = 0x20, 0x15, 0x45, 0x06


def install_filter(*steps):
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, with_filter = 22, 2
    if ctypes.CDLL(None).prctl(set_seccomp, with_filter, struct.pack("HP", len(steps), ctypes.addressof(program))):
        raise OSError("cannot install the filter")


def forbid_listeners():
    """As on a host without seccomp notification: seccomp(2) gives EINVAL for the flag that asks for it."""
    install_filter((LOAD, 0, 0, 0), (EQUALS, 0, 3, 317), (LOAD, 0, 0, 24), (HAS_BITS, 0, 1, 8),
                   (GIVE, 0, 0, 0x50000 | 22), (GIVE, 0, 0, 0x7fff0000))


class PtracePlatform(SandboxTest):
    def start(self, script):
        """Gives the command and the pids of the stubs."""
        self.set_script(script)
        command = self.spawn(PTRACE, "run", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        self.wait_for_status("running")
        return command, children_of(self.host_process("sentry"))

    def test_an_unknown_platform_is_refused(self):
        self.refuse(["--platform=kvm", "run", ID], "systrap or ptrace", "kvm")

    def test_it_is_suggested_but_never_chosen_where_systrap_cannot_run(self):
        self.set_script("echo ran | cat")
        for options in [], ["--platform=systrap"]:
            done = self.runsc(*options, "run", ID, preexec_fn=forbid_listeners)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(PTRACE, done.stderr)
        self.assertEqual(self.succeed(PTRACE, "run", ID, preexec_fn=forbid_listeners), "ran\n")
        self.assert_nothing_left()

    def test_stubs_are_traced_filtered_and_hold_nothing_of_the_sentry(self):
        _, stubs = self.start("echo ready; read line")
        self.assertTrue(stubs)
        for stub in stubs:
            status = process_status(stub)
            self.assertNotEqual(status["TracerPid"], "0")
            self.assertEqual((status["Seccomp"], status["CapEff"]), ("2", "0" * 16))
            self.assertLessEqual(set(os.listdir(f"/proc/{stub}/fd")), {"0", "1"})

    def test_a_stub_that_the_host_kills_ends_its_process(self):
        command, stubs = self.start("echo ready; while :; do :; done")
        for stub in stubs:
            os.kill(stub, signal.SIGKILL)
        self.assertEqual(self.finish(command), 128 + signal.SIGKILL)
        self.assert_nothing_left()
