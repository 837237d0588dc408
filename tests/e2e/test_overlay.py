"""The overlay: on a bundle's root, and beside a plain tmpfs."""
import itertools
import json
import os
import random
import shutil
from pathlib import Path

from e2e.case import ID, SandboxTest
from e2e.do import DoTest, tree_of
from e2e.test_rootless import USER, give

SEEDS = range(int(os.environ.get("OVERLAY_SEEDS", 2)))


class Root(SandboxTest):
    def setUp(self):
        super().setUp()
        for folder in ("etc", "data/deep", "proc", "dev", "sys", "tmp"):
            (self.bundle.rootfs / folder).mkdir(parents=True)
        for name in ("etc/profile", "data/one", "data/deep/two"):
            (self.bundle.rootfs / name).write_text("old\n")

    def start(self, script):
        self.set_script(script + "; echo ready; read line")
        command = self.spawn("--overlay", "run", ID)
        self.read_until(command.stdout.fileno(), "ready\n")
        self.wait_for_status("running")

    def inside(self, script):
        return self.succeed("exec", ID, "sh", "-c", script)

    def test_writes_stay_in_the_sandbox_and_show_as_drift(self):
        before = tree_of(self.bundle.rootfs)
        self.start("echo new >>/etc/profile; mv /data/deep /moved; rm /data/one; touch /bin/tool /bin/busybox /tmp/x")
        self.assertEqual(self.inside("cat /etc/profile /moved/two; ls /data"), "old\nnew\nold\n")
        self.assertEqual(tree_of(self.bundle.rootfs), before)
        self.assertTrue(os.statvfs(f"/proc/{self.host_process('gofer')}/root").f_flag & os.ST_RDONLY)
        self.assertEqual(self.succeed("diff", ID).splitlines(), [
            "added   /bin/tool [persists: PATH folder]", "removed /data/deep/", "removed /data/deep/two",
            "removed /data/one", "changed /etc/profile [persists: rc file]", "added   /moved/", "added   /moved/two"])
        self.assertIn("+++ b/etc/profile\n@@ -1 +1,2 @@\n old\n+new\n", self.succeed("diff", "--patch", ID))
        self.assertEqual(json.loads(self.succeed("diff", "--json", ID))["changes"][0]["persists"], "PATH folder")

    def test_the_hosts_changes_show_unless_the_guest_made_its_own(self):
        self.start("cat /data/one /data/new 2>&-; echo mine >/etc/profile; rm /data/deep/two")
        for name in ("data/one", "data/new", "etc/profile", "data/deep/two"):
            (self.bundle.rootfs / "draft").write_text("host\n")
            (self.bundle.rootfs / "draft").rename(self.bundle.rootfs / name)
        self.assertEqual(self.inside("cat /data/one /data/new /etc/profile; ls /data/deep"), "host\nhost\nmine\n")

    def test_it_is_charged_to_the_memory_limit(self):
        self.config["linux"]["resources"] = {"memory": {"limit": 64 << 20}}
        with open(self.bundle.rootfs / "large", "wb") as large:
            large.write(b"x" * (20 << 20))
        script = (f"head -c {20 << 20} /dev/zero >/filler; echo 2>&1 >>/large; wc -c </large;"
                  "rm /filler; echo >>/large; wc -c </large")
        self.assertEqual(self.output_of(script, "--overlay").split("\n")[1:],
                         [str(20 << 20), str((20 << 20) + 1), ""])

    def test_without_one_there_is_no_diff(self):
        self.run_in_background()
        self.refuse(["diff", ID], "--overlay")


class Seeded(DoTest):
    def populate(self, chance):
        files = []
        for depth in (1, 2, 3):
            for names in itertools.product("abcd", repeat=depth):
                path, kind = self.project.joinpath(*names), chance.random()
                if path.parent.is_symlink() or not path.parent.is_dir() or path.resolve() != path or kind > 0.9:
                    continue
                if kind < 0.9 - depth * 0.25:
                    path.mkdir()
                elif kind > 0.85:
                    path.symlink_to(chance.choice("abcd"))
                elif kind > 0.75 and files:
                    path.hardlink_to(chance.choice(files))
                else:
                    path.write_bytes(chance.randbytes(chance.randrange(9000)))
                    os.setxattr(path, "user.a", b"lower")
                    files.append(path)
        give(self.project, USER)

    def test_it_behaves_as_a_tmpfs_and_its_changes_apply(self):
        self.write({"shuffle.py": Path(__file__).with_name("shuffle.py").read_text(), "out": None}, self.home)
        for seed in SEEDS:
            self.populate(random.Random(seed))
            before = tree_of(self.project)
            self.fail_with(0, ["do", "--review", "--ro", "../shuffle.py", "--rw", "../out", "--env",
                               f"RESULT={self.home}/out/{seed}", "python3", "../shuffle.py", seed, 600])
            self.assertEqual(tree_of(self.project), before)
            self.succeed("apply")
            self.assertEqual(tree_of(self.project), tree_of(self.home / f"out/{seed}"), f"seed {seed}")
            shutil.rmtree(self.project)
            self.project.mkdir()
