"""Inherited streams and tmpfs, as the host sees them."""
import fcntl
import os
import stat
import struct
import termios
from pathlib import Path

from e2e.case import SandboxTest, descendants_of


class InheritedStreams(SandboxTest):
    def test_a_terminal_takes_modes_and_a_size(self):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 12, 34, 0, 0))
        self.assertEqual(self.output_of("stty size; stty -echo rows 56", stdin=slave), "12 34\n")
        self.assertFalse(termios.tcgetattr(slave)[3] & termios.ECHO)
        self.assertEqual(os.get_terminal_size(slave).lines, 56)
        self.assertTrue(os.get_blocking(slave))

    def test_a_stream_can_be_opened_again_by_any_user(self):
        self.process["user"] = {"uid": 1000, "gid": 1000}
        self.assertEqual(self.output_of("cat /dev/stdin >/dev/stdout", input="text"), "text")


class Tmpfs(SandboxTest):
    def mount_scratch(self, *options):
        self.config["mounts"].append(
            {"destination": "/scratch", "type": "tmpfs", "source": "tmpfs", "options": list(options)})

    def test_options_set_its_root_and_size(self):
        self.mount_scratch("size=1m", "mode=750")
        output = self.output_of("cat /dev/zero 2>&1 >/scratch/file; stat -c '%a %s' /scratch /scratch/file")
        self.assertRegex(output, r"No space left on device\n750 \d+\n644 1048576\n")

    def test_a_stub_cannot_write_to_a_program_that_it_runs(self):
        self.mount_scratch()
        self.run_in_background("cp /bin/busybox /scratch/sh; /scratch/sh -c 'echo ready; read line'")
        size = (self.bundle.path / self.config["root"]["path"] / "bin/busybox").stat().st_size
        modes = [link.lstat().st_mode
                 for pid in descendants_of(self.host_process("sentry"))
                 for link in Path(f"/proc/{pid}/map_files").iterdir()
                 if os.readlink(link).startswith("/memfd:") and link.stat().st_size == size]
        self.assertTrue(modes)
        self.assertFalse(any(mode & stat.S_IWUSR for mode in modes))
