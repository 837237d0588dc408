"""`do --review`, and `diff`, `apply` and `discard` on what it saves."""
import json
import os
import re
import stat
import subprocess
from pathlib import Path

from e2e.do import DoTest, tree_of
from reviews import FILE, FOLDER, LINK, change, changes, review

FILES = {"edited": "one\ntwo\n", "gone": "x\n", "same": "same\n", "old/inner": "inner\n", "tool": ""}
EDITS = ("echo three >>edited; rm gone; echo same >same; mv old new; chmod 755 tool; ln -s /etc/passwd link;"
         "mkdir -p .venv/bin; echo run >.venv/bin/python")


class Review(DoTest):
    def review(self, script, *flags, code=0):
        done = self.fail_with(code, ["do", "--review", *flags, "sh", "-c", script])
        return re.search(r"review (do-\w+)", done.stderr)[1]

    def assert_refused(self, arguments, *words):
        before = tree_of(self.home)
        self.refuse(arguments, *words)
        self.assertEqual(tree_of(self.home), before)


class Saved(Review):
    def setUp(self):
        super().setUp()
        self.write(FILES)

    def test_changes_wait_until_they_are_applied(self):
        before = tree_of(self.project)
        name = self.review(EDITS + "; exit 3", code=3)
        self.assertEqual((tree_of(self.project), os.listdir(self.store)), (before, [name]))
        self.assertEqual(stat.S_IMODE((self.store / name).stat().st_mode), 0o600)
        self.assertEqual(self.succeed("diff").splitlines(), [
            "added   .venv/", "added   .venv/bin/", "added   .venv/bin/python [persists: PATH folder]",
            "changed edited", "removed gone", "added   link -> /etc/passwd", "added   new/", "added   new/inner",
            "removed old/", "removed old/inner", "changed tool (mode 755, was 644)"])
        self.assertIn("--- a/edited\n+++ b/edited\n@@ -1,2 +1,3 @@\n one\n two\n+three\n",
                      self.succeed("diff", "--patch", name))
        self.assertEqual(json.loads(self.succeed("diff", "--json"))["changes"][3], {
            "path": "edited", "change": "changed", "type": "file", "mode": "0644", "old_mode": "0644", "size": 14})
        self.fail_with(0, ["apply"], ".venv/bin/python (PATH folder)")
        self.write(FILES, self.home / "expected")
        subprocess.run(EDITS, shell=True, cwd=self.home / "expected", check=True)
        self.assertEqual((tree_of(self.project), os.listdir(self.store)), (tree_of(self.home / "expected"), []))

    def test_the_default_is_this_directorys_latest(self):
        self.review("touch first")
        self.review("touch second")
        self.directory = self.project / "old"
        self.refuse(["diff"], "has no saved review")
        self.review("touch third")
        self.directory = self.project
        for name in ("second", "first"):
            self.assertEqual(self.succeed("diff"), f"added   {name}\n")
            self.succeed("discard")
        self.refuse(["apply", "../runsc-c"], "no saved review")

    def test_nothing_is_applied_if_the_host_has_changed_one_file(self):
        for script, meanwhile, words in [
                ("echo >>edited", "echo host >>edited", "changed edited"), ("rm gone", "rm gone", "removed gone"),
                ("touch made", "touch made", "made made"), ("rm -r old", "touch old/more", "changed old"),
                ("touch old/x", "mv old away; ln -s away old", "old is not a folder")]:
            self.review(f"touch a z; {script}")
            subprocess.run(meanwhile, shell=True, cwd=self.project, check=True)
            self.assert_refused(["apply"], "nothing was applied", words)

    def test_a_change_by_the_host_during_the_run_counts(self):
        command, name = self.start("text=$(cat edited); echo ready; read line; echo $text >edited", "--review")
        self.assertEqual(self.succeed("diff", name), "")
        (self.project / "edited").write_text("the host's\n")
        command.communicate(b"\n")
        self.assert_refused(["apply", name], "changed edited")

    def test_a_timeout_still_saves(self):
        self.review("echo work >done; sleep 1000", "--timeout", "2s", code=124)
        self.assertEqual(self.succeed("diff"), "added   done\n")

    def test_odd_files(self):
        self.review("truncate -s 1T sparse; mkfifo pipe; touch \"$(printf 'a\\033[2J\\377')\" setid; chmod 6755 setid;"
                    "rm -r old gone; echo file >old; mkdir -p gone/closed; touch gone/closed/x; chmod 555 gone/closed")
        self.assertIn("added   a\\x1b[2J\\xff\n", self.succeed("diff"))
        self.succeed("apply")
        modes = [stat.filemode((self.project / name).lstat().st_mode)
                 for name in ("pipe", "setid", "old", "gone/closed")]
        self.assertEqual(modes, ["prw-r--r--", "-rwxr-xr-x", "-rw-r--r--", "dr-xr-xr-x"])
        self.assertEqual((self.project / "sparse").stat().st_size, 2 ** 40)
        self.review("chmod -R u+w gone; rm -r gone")
        self.succeed("apply")
        self.assertFalse((self.project / "gone").exists())

    def test_a_name_cannot_turn_the_text_round(self):
        controls = "\u061c\u200e\u200f\u2028\u2029\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
        self.review(f"touch '\u05d0{controls}\u202f'")
        escaped = "".join(f"\\x{byte:02x}" for byte in controls.encode())
        self.assertEqual(self.succeed("diff"), f"added   \u05d0{escaped}\u202f\n")

    def test_guarded_files_need_force(self):
        self.write({".git/config": "[core]\n"})
        self.review("! echo 2>&- >>.git/config && mv .git aside && mkdir .git && echo evil >.git/config")
        self.assert_refused(["apply"], ".git/config", "--force")
        self.fail_with(0, ["apply", "--force"], "git settings")
        self.assertEqual((self.project / ".git/config").read_text(), "evil\n")

    def test_so_do_new_ones_in_a_repository_that_exists(self):
        self.write({".git/config": "[core]\n"})
        for script in ("echo ../mine >.git/commondir", "mkdir .git/hooks; touch .git/hooks/pre-push"):
            self.review(script)
            self.assert_refused(["apply"], "--force")

    def test_a_failure_half_way_is_undone(self):
        self.review("echo new >edited; rm gone; touch a old/inner z; echo new >old/inner; rm tool")
        self.prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind old old && exec "$@"', "-"]
        before = tree_of(self.home)
        self.fail_with(1, ["apply"], "cannot change old/inner", "nothing was applied")
        self.assertEqual(tree_of(self.home), before)


class Hostile(Review):
    def save(self, content):
        self.write({"set": ""}, self.store)
        (self.store / "set").write_bytes(content)

    def test_a_set_cannot_reach_outside(self):
        self.write({"outside": None, "project/.git/hooks": None}, self.home)
        (self.project / "door").symlink_to("../outside")
        for body, words in [
                (changes(change("../outside/x", FILE)), "no plain path"),
                (changes(change(f"{self.home}/x", FILE)), "no plain path"),
                (changes(change("door/x", FILE)), "not a folder"),
                (changes(change("door", FOLDER, old_mode=FOLDER), change("door/x", FILE)), "changed door"),
                (changes(change("link", LINK, b"../outside"), change("link/x", FILE)), "no folder"),
                (changes(change("link", LINK, b"../outside"), change("link/a/x", FILE)), "not a folder"),
                (changes(change("x", LINK, b".."), change("x", FOLDER)), "twice"),
                (changes(change(".git/hooks/pre-commit", FILE)), "--force"),
                (changes(change("x", FILE, b"content"))[:-14], "cut short")]:
            self.save(review(self.project, body))
            self.assert_refused(["apply", "set"], words)

    def test_a_damaged_or_newer_set_is_refused_and_can_be_discarded(self):
        whole = review(self.project, changes(change("x", FILE, b"content")))
        for content, words in [(whole.replace(b"content", b"CONTENT"), "checksum"), (whole[:-9], "checksum"),
                               (b"", "not a saved review"), (review(self.project, b"", version=2), "newer")]:
            self.save(content)
            self.assert_refused(["apply", "set"], words)
            self.succeed("discard", "set")

    def test_format_one_still_opens(self):
        self.save(Path(__file__).with_name("review-format-1").read_bytes())
        self.assertEqual(self.succeed("diff", "set"),
                         "changed edited\nadded   folder/\nadded   folder/link -> ../edited\nremoved gone\n")
