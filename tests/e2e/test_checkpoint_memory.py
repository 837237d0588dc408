"""Memory in checkpoints and clones. The steps are those of tests/guests/restored_memory.c."""
import os
import shutil
import subprocess
from pathlib import Path

from reviews import checksum_of

from .case import descendants_of
from .checkpoints import CheckpointTest

MEBIBYTE = 1 << 20
STATE_CHECKSUM = 48  # its place in the index
PTRACE = "--platform=ptrace"


def proportional_bytes(pids):
    return sum(int(line.split()[1]) * 1024 for pid in pids
               for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))


class RestoredMemory(CheckpointTest):
    def setUp(self):
        super().setUp()
        self.program = shutil.copy(self.runtime.parent / "tests/guests/restored_memory", self.bundle.rootfs / "bin")
        self.process["args"] = ["restored_memory"]

    def step(self, *names):
        for name in names:
            self.say(f"{name}\n")
            self.assertEqual(self.expect("\n"), f"{name}\n")

    def save_after(self, *steps):
        self.start()
        self.step(*steps)
        self.checkpoint()

    def image_bytes(self):
        return sum(part.stat().st_size for part in self.image.iterdir())

    def test_the_steps_pass_on_linux(self):
        steps = "prepare\ncheck\nchange\n"
        self.assertEqual(subprocess.check_output([self.program], input=steps, text=True, cwd=self.bundle.path),
                         f"ready\n{steps}")

    def test_every_kind_of_mapping_survives_and_behaves_as_before(self):
        self.start()
        self.step("prepare")
        self.checkpoint("--leave-running")
        self.step("check")
        self.cycle()
        self.cycle()  # with its pages untouched
        self.assertLess(self.image_bytes(), 2 * MEBIBYTE)
        self.step("check")
        self.cycle()
        self.step("check", "change")

    def test_an_image_moves_between_the_platforms(self):
        self.save_after("prepare")
        self.bundle.options = (PTRACE,)
        self.restore()
        self.step("check")
        self.checkpoint("--leave-running")
        self.step("change")
        self.bundle.options = ()
        self.assertEqual(self.output_of_clone("check change"), "check\nchange\n")

    def test_an_image_on_a_filesystem_without_execution_is_copied(self):
        self.save_after("prepare")
        script = 'mount --bind -o noexec "$0" "$0" && exec "$@"'
        command = self.bundle.command("restore", "--image-path", self.image, "clone")
        output = subprocess.check_output(["unshare", "--mount", "sh", "-c", script, self.image, *command],
                                         input="check change", text=True, cwd=self.bundle.path)
        self.assertEqual(output, "check\nchange\n")

    def test_without_the_hosts_pagemap_all_is_read_up_to_a_limit(self):
        command = self.bundle.command
        masked = ["unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /proc/uptime && exec "$@"', "-"]
        self.bundle.command = lambda *arguments: [*masked, *command(*arguments)]
        self.start()
        self.cycle()
        self.step("prepare")
        self.refuse_checkpoint("64 GiB", "pagemap")
        self.step("check")

    def test_a_mapped_file_that_has_changed_is_named(self):
        self.save_after("prepare")
        mapped = self.bundle.rootfs / "mapped"
        mapped.write_bytes(os.urandom(mapped.stat().st_size))
        self.refuse_restore("/mapped", "changed")

    def test_a_process_keeps_the_vdso_of_the_release_that_saved_it(self):
        self.save_after()
        (state,), index = self.image.glob("*.0"), self.image / "inventory.img"
        header = b"\x7fELF\2\1\1".ljust(15, b"\0")
        state.write_bytes(state.read_bytes().replace(header + b"\0", header + b"x"))
        covered = index.read_bytes()[:-8]
        covered = covered[:STATE_CHECKSUM] + checksum_of(state.read_bytes()) + covered[STATE_CHECKSUM + 8:]
        index.write_bytes(covered + checksum_of(covered))
        for self.bundle.options in (), (PTRACE,):
            self.assertEqual(self.output_of_clone("find_marked_vdso"), "find_marked_vdso\n")

    def test_scattered_pages_and_holes_take_few_of_the_hosts_mappings(self):
        self.save_after("scatter")
        self.restore()
        self.step("perforate")
        counts = [len(Path(f"/proc/{pid}/maps").read_text().splitlines())
                  for pid in descendants_of(self.host_process("sentry"))]
        self.assertLess(max(counts), 17000)

    def test_twenty_clones_share_their_memory_but_not_their_randomness(self):
        self.save_after("allocate")
        clones = [self.clone() for _ in range(20)]
        for clone in clones:
            os.write(clone.stdin.fileno(), b"draw\n")
        drawn = [word for clone in clones for word in self.read_until(clone.stdout.fileno(), "draw\n").split()[:-1]]
        self.assertEqual(len(set(drawn)), 3 * len(clones), drawn)
        used = proportional_bytes(pid for clone in clones for pid in [clone.pid, *descendants_of(clone.pid)])
        self.assertGreater(used, 256 * MEBIBYTE)
        if not self.is_instrumented():
            self.assertLess(used, 512 * MEBIBYTE)
