"""Terminals: in the foreground, and through a console socket."""
import os
import socket
import subprocess
import termios

from e2e.case import ID, WAIT_FOREVER, SandboxTest


class Terminal(SandboxTest):
    def run_on_terminal(self):
        """Runs the command as a shell would: in the foreground of a terminal. Gives its master too."""
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        termios.tcsetwinsize(master, (30, 90))
        command = self.enterContext(subprocess.Popen(
            ["setsid", "--ctty", *self.bundle.command("run", ID)], cwd=self.bundle.path,
            stdin=slave, stdout=slave, stderr=slave))
        self.addCleanup(command.kill)
        return command, master

    def test_control_c_reaches_a_guest_without_a_terminal(self):
        self.set_script(f"trap 'exit 9' INT; {WAIT_FOREVER}")
        command, master = self.run_on_terminal()
        self.read_until(master, "ready")
        os.write(master, b"\x03")
        self.assertEqual(self.finish(command), 9)

    def test_an_interactive_shell(self):
        self.process.update(terminal=True, args=["sh"], env=["PATH=/bin", "PS1=prompt>"])
        self.bundle.save()
        command, master = self.run_on_terminal()
        self.read_until(master, "prompt>")
        os.write(master, b"tty; stty size\r")
        self.read_until(master, "/dev/pts/0\r\n30 90\r\nprompt>")
        os.write(master, b"sh -c 'echo $((6 * 7)); exec sleep 1000'\r")
        self.read_until(master, "42\r\n")
        os.write(master, b"\x03")
        self.read_until(master, "prompt>")
        os.write(master, b"exit $?\r")
        self.assertEqual(self.finish(command), 130)
        self.assertTrue(termios.tcgetattr(master)[3] & termios.ICANON, "the modes were not restored")

    def test_a_new_size_reaches_the_guest(self):
        self.process["terminal"] = True
        self.set_script(f"trap 'stty size' WINCH; {WAIT_FOREVER}")
        _, master = self.run_on_terminal()
        self.read_until(master, "ready")
        termios.tcsetwinsize(master, (50, 120))
        self.read_until(master, "50 120")

    def test_the_last_output_is_not_lost(self):
        self.process["terminal"] = True
        self.assertEqual(self.output_of("seq 20000", input="").split()[-1], "20000")

    def test_console_socket(self):
        self.process.update(terminal=True, consoleSize={"height": 10, "width": 40})
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind(str(self.bundle.path / "console"))
        listener.listen()
        command = self.create(f"stty size; read word; echo $word$word; trap 'stty size; exit' WINCH;"
                              f"{WAIT_FOREVER}", "--console-socket", "console")
        self.assertEqual(command.communicate(), (b"", b""))
        _, (master,), _, _ = socket.recv_fds(self.enterContext(listener.accept()[0]), 4096, 2)
        self.addCleanup(os.close, master)
        self.succeed("start", ID)
        self.read_until(master, "10 40\r\n")
        os.write(master, b"ab\r")
        self.read_until(master, "ab\r\nabab\r\nready")
        termios.tcsetwinsize(master, (11, 41))
        self.read_until(master, "11 41\r\n")
        self.wait_for_status("stopped")
