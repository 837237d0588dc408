"""A session with two panes outlives its client, and a second client finds it as it was."""
import subprocess

from terminal import Terminal, eventually


def tmux(*arguments):
    return subprocess.check_output(["tmux", *arguments], text=True)


client = Terminal("tmux", "new-session", "-s", "gallery")
client.expect("[gallery]")
client.type("echo first-$((6 * 7))\r", "first-42")
client.type("\x02%")
eventually(lambda: tmux("list-panes", "-F", "#{pane_width}").split() == ["40", "39"])
client.type("cd /usr; echo second-$((7 * 8)); sleep 1000\r", "second-56")
eventually(lambda: tmux("display", "-p", "#{pane_current_command} #{pane_current_path}") == "sleep /usr\n")
client.resize(30, 120)
eventually(lambda: tmux("display", "-p", "#{window_width}") == "120\n")
client.type("\x02d", "detached")
assert client.finish() == 0

assert "first-42" in tmux("capture-pane", "-p", "-t", "gallery:0.0")
client = Terminal("tmux", "attach")
client.expect("second-56")
tmux("kill-session")
client.expect("exited")
assert client.finish() == 0
