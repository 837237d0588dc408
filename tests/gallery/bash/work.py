"""Job control: jobs are stopped, continued, interrupted, and kept from the terminal in the background."""
from terminal import Terminal, eventually

shell = Terminal("env", "PS1=prompt>", "bash", "--norc", "-b")
shell.expect("prompt>")

shell.type("sleep 1000\r")
eventually(lambda: shell.foreground() == "sleep")
shell.type("\x1a", "Stopped", "prompt>")
shell.type("bg; jobs\r", "Running", "prompt>")
shell.type("fg\r")
eventually(lambda: shell.foreground() == "sleep")
shell.type("\x03", "prompt>")
shell.type("echo status $?\r", "status 130", "prompt>")

shell.type("tr a-z A-Z &\r", "Stopped")
shell.type("fg\r")
eventually(lambda: shell.foreground() == "tr")
shell.type("quiet\r", "QUIET")
shell.type("\x04", "prompt>")

shell.type("sleep 1000 | cat & kill -STOP %%\r", "Stopped")
shell.type("kill -KILL %%\r", "Killed")

shell.resize(40, 100)
shell.type("stty size\r", "40 100", "prompt>")
shell.type("exit 7\r")
assert shell.finish() == 7
