"""A file is edited, filtered through a command and saved, with a suspension on the way."""
from pathlib import Path

from terminal import Terminal

Path("fruit").write_text("pear\napple\n")
shell = Terminal("env", "PS1=prompt>", "bash", "--norc")
shell.expect("prompt>")
shell.type("vim -N -u NONE fruit\r", "apple")
shell.type("Gocherry\rbanana\x1b:%!sort\r", "4 lines filtered")
shell.type("\x1a", "Stopped", "prompt>")
assert Path(".fruit.swp").exists()
shell.resize(30, 100)
shell.type("fg\r", "cherry")
shell.type(":$put =&columns\r:%s/pear/plum/\r:wq\r", "written", "prompt>")
shell.type("exit\r")
assert shell.finish() == 0
assert Path("fruit").read_text() == "apple\nbanana\ncherry\nplum\n100\n"
assert not Path(".fruit.swp").exists()
