"""Images of earlier releases must still restore. Never make one of them again: add the next format's by

    cd tests && sudo RUNSC_C=../build/runsc-c python3 -B -m e2e.test_checkpoint_format e2e/image-format-N
"""
import shutil
import sys
from pathlib import Path

from bundle import mount
from e2e.checkpoints import CheckpointTest

INTACT = "all is as it was\n"


class Formats(CheckpointTest):
    """The guest is tests/guests/keepsake.c. Of the host's files, its image needs only /lower."""

    def setUp(self):
        super().setUp()
        shutil.rmtree(self.bundle.rootfs / "bin")
        (self.bundle.rootfs / "lower").write_text("ab")
        self.bundle.options = ["--overlay"]
        # A later default must not change what the kept images are restored into.
        self.config["mounts"] = [mount("/proc", "proc"), mount("/dev", "tmpfs"), mount("/tmp", "tmpfs"),
                                 mount("/dev/pts", "devpts", "ptmxmode=0666")]
        self.process["args"] = ["/keepsake"]

    def save(self):
        program = Path(shutil.copy(self.runtime.parent / "tests/guests/keepsake", self.bundle.rootfs))
        self.start()
        self.checkpoint("--cpu-level", "1")
        program.unlink()

    def test_this_release_restores_what_it_saves(self):
        self.save()
        self.assertEqual(self.output_of_clone("\n", "--verify"), INTACT)

    def test_format_1(self):
        shutil.unpack_archive(Path(__file__).with_name("image-format-1.tar.xz"), self.image)
        for platform in "systrap", "ptrace":
            self.bundle.options = ["--overlay", "--platform", platform]
            self.assertEqual(self.output_of_clone("\n", "--verify"), INTACT)


if __name__ == "__main__":
    recipe = Formats()
    try:
        recipe.setUp()
        recipe.save()
        shutil.make_archive(sys.argv[1], "xztar", recipe.image)
    finally:
        recipe.doCleanups()
