"""The folder of an image: how it is written, and what a restore makes of a damaged one."""
import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

from bundle import bind
from e2e.case import ID, descendants_of
from e2e.checkpoints import COUNTER, CheckpointTest
from e2e.test_ptrace_platform import EQUALS, GIVE, LOAD, install_filter
from e2e.test_rootless import USER

LARGE = "yes | head -c 8000000 >/tmp/large; " + COUNTER


def die_at_sync():
    """The process is killed as it first calls fsync, when every part has been written."""
    install_filter((LOAD, 0, 0, 0), (EQUALS, 0, 1, 74), (GIVE, 0, 0, 0x80000000), (GIVE, 0, 0, 0x7fff0000))


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def checksum_of(content):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return struct.pack("<Q", function(content, ctypes.c_size_t(len(content))))


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


class ImageTest(CheckpointTest):
    def part(self, number):
        (path,) = self.image.glob(f"runsc-c-*.{number}")
        return path

    def largest_pages(self):
        return max(set(self.image.glob("runsc-c-*")) - {self.part(0)}, key=lambda path: path.stat().st_size)


class Writing(ImageTest):
    def test_only_its_owner_can_read_it(self):
        self.start(COUNTER)
        self.checkpoint()
        self.assertEqual(self.image.stat().st_mode & 0o777, 0o700)
        self.assertEqual({path.stat().st_mode & 0o777 for path in self.image.iterdir()}, {0o600})

    def test_a_new_image_replaces_the_old_and_nothing_else(self):
        self.image.mkdir()
        others = {"config.dump": b"1", "runsc-c-notes.1": b"2"}
        for name, content in others.items():
            (self.image / name).write_bytes(content)
        self.start(COUNTER)
        self.checkpoint("--leave-running")
        old = contents_of(self.image)
        self.count_to(1)
        self.checkpoint()
        new = contents_of(self.image)
        self.assertEqual(old.keys() & new.keys(), {*others, "inventory.img"})
        self.assertEqual(new | others, new)
        self.assertEqual(self.output_of_clone("\n"), "2\n")

    def test_a_clone_outlives_its_image_and_cannot_write_to_it(self):
        self.start(COUNTER)
        self.cycle()
        before = contents_of(self.image)
        self.count_to(1)
        self.assertEqual(contents_of(self.image), before)
        for pid in descendants_of(self.guest.pid):
            with contextlib.suppress(FileNotFoundError):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    if link.resolve().parent == self.image:
                        self.assertFalse(link.lstat().st_mode & 0o200, link)
        self.checkpoint("--leave-running")
        shutil.rmtree(self.image)
        self.count_to(2)
        self.cycle()
        self.count_to(3)

    def test_it_survives_tar_at_about_its_size(self):
        self.start(COUNTER)
        self.checkpoint()
        archive = subprocess.check_output(["tar", "-c", "image"], cwd=self.bundle.path)
        self.assertLess(len(archive), 4 << 20)
        shutil.rmtree(self.image)
        subprocess.run(["tar", "-x"], input=archive, cwd=self.bundle.path, check=True)
        self.assertEqual(self.output_of_clone("\n", "--verify"), "1\n")

    def test_a_full_disk_leaves_the_sandbox_and_the_earlier_image(self):
        self.start(LARGE)
        self.checkpoint("--leave-running")
        size = sum(path.stat().st_blocks * 512 for path in self.image.iterdir())
        (self.bundle.path / "small").mkdir()
        script = (f'mount -t tmpfs -o size={size * 3 // 2} small small && cp image/* small && ! "$@" && '
                  'diff -r image small')
        done = subprocess.run(["unshare", "--mount", "sh", "-c", script, "-",
                               *self.bundle.command("checkpoint", "--image-path", "small", ID)],
                              cwd=self.bundle.path, capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stdout), (0, ""), done.stderr)
        self.assertIn("cannot write the image in small: no space left", done.stderr)
        self.count_to(1)

    def test_a_killed_checkpoint_leaves_the_sandbox_and_the_earlier_image(self):
        self.start(LARGE)
        self.checkpoint("--leave-running")
        before = contents_of(self.image)
        done = self.runsc("checkpoint", "--image-path", self.image, ID, preexec_fn=die_at_sync)
        self.assertEqual(done.returncode, -signal.SIGSYS)
        self.assertEqual(contents_of(self.image), before)
        self.count_to(1)

    def test_a_folder_that_cannot_be_used_is_named(self):
        self.start(COUNTER)
        self.image.touch()
        self.refuse_checkpoint(str(self.image), "not a directory")
        self.image.unlink()
        self.image.mkdir()
        folder = os.open(self.image, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        self.refuse_checkpoint("another checkpoint is being written")

    def test_nothing_is_written_where_the_guest_could_lead_it(self):
        shared, elsewhere, alias = (self.bundle.path / name for name in ("shared", "elsewhere", "alias"))
        shared.mkdir()
        elsewhere.mkdir()
        alias.symlink_to("shared/link")
        self.config["mounts"] += [bind(shared, "/shared"), bind(elsewhere, "/elsewhere", "ro")]
        self.start(f"ln -s {elsewhere} /shared/link; " + COUNTER)
        for self.image in shared / "link", shared / "new", self.bundle.rootfs / "new", alias, alias / "new":
            self.refuse_checkpoint(str(self.image), "within the guest's reach")
        self.assertEqual((os.listdir(elsewhere), os.listdir(shared)), ([], ["link"]))
        self.image = elsewhere
        self.cycle()
        self.count_to(1)


class Damage(ImageTest):
    def setUp(self):
        super().setUp()
        self.start(COUNTER)
        self.checkpoint()
        self.index = self.image / "inventory.img"

    def test_a_missing_image(self):
        self.index.unlink()
        self.refuse_restore("there is no runsc-c image in", str(self.image))
        shutil.rmtree(self.image)
        self.refuse_restore("cannot open the image", "no such file")

    def test_one_that_the_guest_could_change(self):
        self.config["mounts"].append(bind(self.bundle.path, "/host"))
        self.refuse_restore(str(self.image), "within the guest's reach")

    def test_a_newer_format(self):
        whole = self.index.read_bytes()
        self.index.write_bytes(whole[:16] + struct.pack("<I", 2) + b"anything")
        self.refuse_restore("format 2", "newer runsc-c")

    def test_any_change_to_the_index_or_the_state_is_found(self):
        for path, offsets in (self.index, [0, *range(20, self.index.stat().st_size, 4)]), (self.part(0), [0, -1]):
            for offset in offsets:
                flip(path, offset)
                self.refuse_restore("the image in")
                flip(path, offset)
        self.assertEqual(self.output_of_clone("\n"), "1\n")

    def test_a_file_of_the_wrong_length(self):
        for path in self.image.iterdir():
            whole = path.read_bytes()
            for content, word in (b"", "truncated"), (whole[:-1], "truncated"), (whole + b"x", "corrupt"):
                path.write_bytes(content)
                self.refuse_restore(word, path.name)
            path.write_bytes(whole)
        self.largest_pages().unlink()
        self.refuse_restore("incomplete")

    def test_lengths_that_would_take_hours_to_check(self):
        for number, options in (1, ["--verify"]), (0, []):
            os.truncate(self.part(number), 15 << 40)
            content = bytearray(self.index.read_bytes()[:-8])
            struct.pack_into("<Q", content, 40 + 16 * number, 15 << 40)
            self.index.write_bytes(content + checksum_of(bytes(content)))
            self.refuse_restore("too large for this host", options=options)

    def test_a_part_cannot_be_a_hard_link_to_the_file_of_another_user(self):
        os.chown(self.largest_pages(), USER, USER)
        self.refuse_restore(self.largest_pages().name, "has another owner")

    def test_verify_finds_a_changed_page(self):
        flip(self.largest_pages(), -1)
        self.refuse_restore("fails its checksum", self.largest_pages().name, options=["--verify"])

    def test_a_part_must_be_a_regular_file(self):
        pages = self.largest_pages()
        pages.symlink_to(pages.rename(self.bundle.path / "elsewhere"))
        self.refuse_restore(pages.name, "not a regular file")
        pages.unlink()
        os.mkfifo(pages)
        self.refuse_restore(pages.name, "not a regular file")
