"""Files in checkpoints: the host's, tmpfs, the overlay, locks and watches."""
import fcntl
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

from bundle import bind, mount
from e2e.case import ID
from e2e.checkpoints import CheckpointTest
from e2e.network import lend_programs
from e2e.test_rootless import OWN_ID, Users

SEEDS = range(int(os.environ.get("OVERLAY_SEEDS", 1)))
PRELUDE = """
import errno, fcntl, mmap, os, signal, struct, sys
def pause():
    print("ready", flush=True)
    os.read(0, 1)
def error_of(call, *arguments, **options):
    try: call(*arguments, **options)
    except OSError as error: return errno.errorcode[error.errno]
def same(got, wanted):
    assert got == wanted, f"{got!r} is not {wanted!r}"
def make(path, data=b"", flags=os.O_RDWR, mode=0o644):
    fd = os.open(path, flags | os.O_CREAT, mode)
    os.write(fd, data)
    return fd
"""


class Files(CheckpointTest):
    def setUp(self):
        super().setUp()
        self.volume = self.bundle.path / "volume"
        self.volume.mkdir()
        self.config["mounts"].append(bind(self.volume, "/volume"))

    def write(self, files, top=None):
        for name, content in files.items():
            path = (top or self.bundle.rootfs) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)

    def start_python(self, source, *arguments):
        lend_programs(self.bundle)
        source = PRELUDE + textwrap.dedent(source) + "print('ready', flush=True)"
        self.process["args"] = ["/usr/bin/python3", "-IS", "-c", source, *map(str, arguments)]
        self.start()

    def go_on(self):
        self.say("\n")
        self.assertEqual(self.expect("\n"), "ready\n")

    def survive(self, source):
        """The source goes through a checkpoint that leaves it running, and two that do not, at its pause."""
        self.start_python(source)
        self.checkpoint("--leave-running")
        self.cycle()
        self.cycle()
        self.go_on()


class HostFiles(Files, Users):
    OPEN = """
        os.chdir("/volume")
        reader, appender = make("read", b"0123456789", mode=0o444), make("log", b"a", os.O_WRONLY | os.O_APPEND)
        truncating = make("cut", b"kept", os.O_RDWR | os.O_TRUNC | os.O_EXCL, 0)
        os.lseek(reader, 4, os.SEEK_SET)
        os.symlink("read", "link")
        link = os.open("link", os.O_PATH | os.O_NOFOLLOW)
        os.mkdir("many")
        names = {f"{number:0200}" for number in range(400)}
        for name in names: os.close(make(f"many/{name}"))
        listing = os.scandir("many")
        seen = [next(listing).name for _ in range(200)]
        for name in seen[:100]: os.unlink(f"many/{name}")

        gone = make("gone", b"start")
        os.pwrite(gone, b"end", 1 << 30)
        again = os.open("gone", os.O_RDONLY)
        mapped = mmap.mmap(gone, 5)
        os.unlink("gone")
        unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o640)
        os.write(unnamed, b"unnamed")
        relinked = make("first", b"1")
        os.link("first", "second"), os.unlink("first")
        os.makedirs("a/b"), os.chdir("a/b"), os.rmdir("../b"), os.rmdir("/volume/a")
        pause()
        same(os.read(reader, 3), b"456"), os.write(reader, b"x")
        os.lseek(appender, 0, os.SEEK_SET), os.write(appender, b"b")
        same(open("/volume/log").read(), "ab")
        same(os.pread(truncating, 9, 0), b"kept")
        same(os.readlink("", dir_fd=link), "read")
        same(sorted(seen + [entry.name for entry in listing]), sorted(names))
        mapped[:1] = b"S"
        same((os.read(again, 5), os.pread(again, 9, 1 << 30), os.fstat(gone).st_nlink), (b"Start", b"end", 0))
        assert os.fstat(gone).st_blocks < 1000
        same(os.readlink(f"/proc/self/fd/{gone}"), "/volume/gone (deleted)")
        os.link(f"/proc/self/fd/{unnamed}", "/volume/named", src_dir_fd=link)
        same((open("/volume/named").read(), os.stat("/volume/named").st_mode), ("unnamed", 0o100640))
        os.write(relinked, b"2"), same(open("/volume/second").read(), "12")
        same((error_of(os.getcwd), error_of(make, "new"), os.listdir(".")), ("ENOENT", "ENOENT", []))
        assert "second" in os.listdir("../..")
        """

    def test_open_and_deleted_files_go_on(self):
        self.survive(self.OPEN)

    def test_they_do_without_root(self):
        self.map_ids(OWN_ID)
        self.config["mounts"] = [entry for entry in self.config["mounts"] if entry["type"] != "devpts"]
        self.become_user()
        self.survive(self.OPEN)

    def test_each_clone_has_its_own_copy_of_a_deleted_file(self):
        self.start("exec 3>>/volume/f; echo one >&3; rm /volume/f; echo ready; read word; echo $word >&3;"
                   "cat /proc/self/fd/3")
        self.checkpoint()
        for word in ("two\n", "three\n"):
            self.assertEqual(self.output_of_clone(word), "one\n" + word)
        self.assertEqual(list(self.volume.iterdir()), [])

    def test_a_deleted_file_is_held_in_memory_on_a_read_only_mount(self):
        self.write({"f": "old\n"}, self.volume)
        self.config["mounts"][-1]["options"].append("ro")
        self.start("exec 3</volume/f; echo ready; read line; cat - /volume/f <&3")
        self.write({"draft": "new\n"}, self.volume)
        (self.volume / "draft").rename(self.volume / "f")
        self.checkpoint()
        self.assertEqual(self.output_of_clone("\n"), "old\nnew\n")

    def test_a_file_that_the_host_moved_away_is_refused_while_it_is_written(self):
        self.start("exec 3>/volume/log; echo ready; read line")
        (self.volume / "log").rename(self.bundle.path / "rotated")
        self.refuse_checkpoint("/volume/log", "open for writing")

    def test_a_mount_that_a_rename_carried_off_is_refused(self):
        self.config["mounts"].append(mount("/old/mount", "tmpfs"))
        self.start("mv /old /new; echo ready; read line")
        self.refuse_checkpoint("/new/mount", "renamed")

    def test_a_changed_root_is_kept(self):
        self.bundle.grant("CAP_SYS_CHROOT")
        subprocess.run(["cp", "-a", self.bundle.rootfs / "bin", self.volume], check=True)
        self.start("exec chroot /volume sh -c 'cd /bin; echo ready; read line; pwd -P; ls /..'")
        self.checkpoint()
        self.assertEqual(self.output_of_clone("\n"), "/bin\nbin\n")

    def test_a_sole_user_gets_only_the_files_that_it_could_open(self):
        self.write(dict.fromkeys(["closed/cwd/own", "folder/read", "log"], "text\n"), self.volume)
        (self.volume / "closed").chmod(0o700)
        (self.volume / "log").chmod(0o666)
        self.process.update(user={"uid": 7, "gid": 7}, capabilities={}, noNewPrivileges=True, cwd="/volume/closed/cwd")
        self.start("exec 3<own 4</volume/folder/read 5>>/volume/log; echo ready; read line; cat <&3; cat <&4")
        self.checkpoint()
        for name, mode in ("folder", 0o700), ("folder/read", 0o600), ("log", 0o644):
            former = (self.volume / name).stat().st_mode
            (self.volume / name).chmod(mode)
            self.refuse_restore(f"/volume/{name}", "no right")
            (self.volume / name).chmod(former)
        os.chown(self.volume / "log", 7, 7)
        (self.volume / "log").chmod(0)
        self.assertEqual(self.output_of_clone("\n"), "text\ntext\n")

    def test_the_new_bundle_decides_what_can_be_opened(self):
        self.write({"data/f": "text\n"})
        self.start("exec 3</data/f 4>/volume/log; echo ready; read line; cat <&3")
        self.checkpoint()
        volume = self.config["mounts"].pop()
        self.refuse_restore("no mount at /volume")
        self.config["mounts"].append(bind(self.volume, "/volume", "ro"))
        self.refuse_restore("/volume/log", "read-only")
        self.config["mounts"][-1] = volume
        for masked, words in (("/data", "No such file"), ("/data/f", "another type")):
            self.config["linux"]["maskedPaths"] = [masked]
            self.refuse_restore("/data/f", words)
        del self.config["linux"]["maskedPaths"]
        subprocess.run(["cp", "-r", "rootfs", "copy"], cwd=self.bundle.path, check=True)
        (self.bundle.rootfs / "data/f").unlink()
        self.refuse_restore("/data/f", "No such file")
        self.config["root"]["path"] = "copy"
        self.assertEqual(self.output_of_clone("\n"), "text\n")
        with open(self.bundle.path / "copy/bin/busybox", "r+b") as program:
            program.seek(-1, os.SEEK_END)
            program.write(b"?")
        self.refuse_restore("/bin/busybox", "has changed")


class Tmpfs(Files):
    def test_all_that_it_holds_comes_back(self):
        self.survive("""
            def state(top):
                found = {}
                for folder, folders, files in os.walk(top):
                    for path in (os.path.join(folder, name) for name in [".", *files]):
                        status = os.lstat(path)
                        found[path] = (*status[:7], status.st_mtime_ns, status.st_ctime_ns, status.st_blocks,
                                       os.listxattr(path, follow_symlinks=False))
                return list(found.items()), os.statvfs(top).f_bfree
            os.chdir("/tmp"), os.makedirs("a/b")
            sparse, large = make("sparse", b"x"), make("a/large", b"y" * (1 << 20))
            os.pwrite(sparse, b"z", 1 << 40), os.posix_fallocate(make("reserved"), 0, 1 << 20)
            os.link("sparse", "a/b/link"), os.symlink("nowhere", "symlink"), os.mkfifo("fifo")
            os.mknod("socket", 0o140600), os.setxattr("a", "user.x", b"value"), os.utime("sparse", (1, 2))
            gone = make("a/gone", b"gone")
            os.unlink("a/gone")
            for name in range(300): os.mkdir(f"/dev/shm/{name:0200}")
            listing = os.scandir("/dev/shm")
            seen = [next(listing).name for _ in range(200)]
            memory = os.memfd_create("sealed", os.MFD_ALLOW_SEALING)
            os.write(memory, b"abc")
            mapped = mmap.mmap(memory, 3)
            fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW | 0x10)
            os.chdir("/dev")
            for _ in range(3000): os.mkdir("d"), os.chdir("d")
            before = state("/tmp"), os.stat("."), os.fstat(gone), os.fstat(memory).st_ino
            pause()
            same((state("/tmp"), os.stat("."), os.fstat(gone), os.fstat(memory).st_ino), before)
            same((os.pread(sparse, 2, 1 << 40), os.lseek(sparse, 4096, os.SEEK_DATA)), (b"z", 1 << 40))
            same((os.pread(large, 1 << 21, 0), os.pread(gone, 9, 0)), (b"y" * (1 << 20), b"gone"))
            same((os.readlink("/tmp/symlink"), os.getxattr("/tmp/a", "user.x")), ("nowhere", b"value"))
            same(seen + [entry.name for entry in listing], os.listdir("/dev/shm"))
            mapped[:1] = b"A"
            same((os.pread(memory, 9, 0), error_of(os.pwrite, memory, b"x", 0)), (b"Abc", "EPERM"))
            assert os.fstat(make("/tmp/new")).st_ino > os.fstat(gone).st_ino
            """)

    def test_it_is_merged_with_what_the_new_bundle_puts_there(self):
        self.write({"run/kept": "old\n", "run/sub/removed": ""})
        self.config["mounts"].append(mount("/run", "tmpfs", "tmpcopyup"))
        self.start("rm -r /run/sub; echo new >>/run/kept; echo mine >/dev/mine; mkdir /tmp/a; : >/tmp/a/f; echo ready;"
                   "read line; cat /run/kept /dev/mine /dev/extra /tmp/a/b/c/given; ls /run /tmp/a")
        self.checkpoint()
        self.write({"given": "given\n"}, self.volume)
        self.config["mounts"].append(bind(self.volume, "/tmp/a/b/c"))
        self.config["linux"]["devices"] = [{"path": "/dev/extra", "type": "c", "major": 1, "minor": 3}]
        self.assertEqual(self.output_of_clone("\n").split(),
                         ["old", "new", "mine", "given", "/run:", "kept", "/tmp/a:", "b", "f"])

    def test_the_mount_and_its_size_are_the_new_bundles(self):
        (entry,) = [entry for entry in self.config["mounts"] if entry["destination"] == "/tmp"]
        entry["options"].append("size=1m")
        self.start("cat /dev/zero >/tmp/f 2>&-; echo ready; read line; wc -c </tmp/f")
        self.checkpoint()
        self.assertEqual(self.output_of_clone("\n"), f"{1 << 20}\n")
        entry["options"].append("size=64k")
        self.refuse_restore("/tmp", "No space left")
        self.config["mounts"].remove(entry)
        self.refuse_restore("tmpfs at /tmp", "no such mount")


class Overlay(Files):
    def setUp(self):
        super().setUp()
        self.bundle.options = ("--overlay",)
        self.write(dict.fromkeys(["data/one", "data/deep/two", "data/deep/secret", "etc/profile"], "old\n"))

    def test_clones_share_no_writes_and_need_the_flag(self):
        self.start("echo new >>/etc/profile; mv /data/deep /moved; rm /data/one; echo ready; read word;"
                   "echo $word >>/etc/profile; cat /etc/profile /moved/two; ls /data")
        self.checkpoint()
        for word in ("first\n", "second\n"):
            self.assertEqual(self.output_of_clone(word), f"old\nnew\n{word}old\n")
        self.config["linux"]["maskedPaths"] = ["/data/deep/secret"]
        self.refuse_restore("/data/deep", "a mount of the bundle is in the way")
        self.bundle.options = ()
        self.refuse_restore("--overlay")

    def checkpoint_as_sole_user(self, source):
        """The source runs as root, and the bundle is then left with one user, who can be no other."""
        self.process.update(user={"uid": 0, "gid": 0}, noNewPrivileges=False)
        self.bundle.grant("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_SETUID", "CAP_SETGID")
        self.start_python(source + "; os.setgroups([]); os.setgid(7); os.setuid(7); pause()\n")
        self.checkpoint()
        self.process.update(user={"uid": 7, "gid": 7}, capabilities={}, noNewPrivileges=True)

    def test_an_image_shows_a_sole_user_nothing_that_the_host_closes(self):
        self.write(dict.fromkeys(["closed/file", "closed/open/file"], "old\n"))
        (self.bundle.rootfs / "closed").chmod(0o700)
        (self.bundle.rootfs / "data/one").chmod(0o600)
        for source, name in (('os.chmod("/data/one", 0o644)', "/data/one"), ('os.chown("/closed", 7, 7)', "/closed"),
                             ('os.link("/closed/file", "/file")', "/closed/file"),
                             ('os.rename("/closed/open", "/open")', "/closed/open"),
                             ('old = mmap.mmap(os.open("/data/one", 0), 4, mmap.MAP_PRIVATE, mmap.PROT_READ);'
                              'make("/data/one", b"new"); os.chmod("/data/one", 0o666)', "/data/one")):
            with self.subTest(source):
                self.checkpoint_as_sole_user(source)
                self.refuse_restore(f"{name}:", "no right")
        self.checkpoint_as_sole_user('os.close(make("/closed/open/new")); os.chown("/data", 7, 7);'
                                     'os.chmod("/etc/profile", 0o755); os.rename("/data/deep", "/deep")')
        self.assertEqual(self.output_of_clone("\n"), "ready\n")

    def test_a_sole_user_keeps_its_changes_below_a_closed_folder(self):
        self.write({"closed/cwd/folder/file": "old\n"})
        (self.bundle.rootfs / "closed").chmod(0o700)
        os.chown(self.bundle.rootfs / "closed/cwd", 7, 7)
        self.process.update(user={"uid": 7, "gid": 7}, capabilities={}, noNewPrivileges=True, cwd="/closed/cwd")
        self.start("mv folder moved; echo ready; read line; cat moved/file")
        self.checkpoint()
        self.assertEqual(self.output_of_clone("\n"), "old\n")

    def test_a_watched_file_that_the_host_renamed_is_refused(self):
        self.start_python("""
            import ctypes
            libc = ctypes.CDLL(None)
            same(libc.inotify_add_watch(libc.inotify_init(), b"/data/one", 0xfff), 1)
            pause()
            """)
        self.cycle()
        away = (self.bundle.rootfs / "data/one").rename(self.bundle.rootfs / "etc/away")
        self.refuse_checkpoint("inotify watches inode", "moved out of sight")
        away.unlink()
        self.checkpoint()

    def test_a_mapping_that_is_older_than_the_copy_keeps_its_bytes(self):
        self.survive("""
            fd = os.open("/data/one", os.O_RDONLY)
            old = [mmap.mmap(fd, 4, flags, mmap.PROT_READ) for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED)]
            make("/data/one", b"new")
            new = mmap.mmap(fd, 4, mmap.MAP_PRIVATE, mmap.PROT_READ)
            os.truncate("/data/one", 3)
            before = [each[:3] for each in (*old, new)]
            pause()
            same([each[:3] for each in (*old, new)], before)
        """)
        self.write({"data/one": "odd\n"})
        self.refuse_restore("/data/one", "has changed")
        (self.bundle.rootfs / "data/one").unlink()
        self.refuse_restore("/data/one", "has gone")

    def test_diff_counts_from_the_checkpoint(self):
        self.start("mkdir /new /old; for name in same changed removed; do echo a >/new/$name; done; echo a >/old/f;"
                   "rm /data/one; echo new >>/etc/profile; echo ready; read line; touch -r /new/changed /tmp/time;"
                   "echo b >/new/changed; touch -r /tmp/time /new/changed; rm /new/removed /data/deep/two;"
                   "echo old >/data/one; mv /old /moved; echo ready; read line")
        self.cycle()
        self.assertEqual(self.succeed("diff", ID), "")
        self.go_on()
        self.assertEqual(self.succeed("diff", ID).splitlines(), [
            "removed /data/deep/two", "added   /data/one", "added   /moved/", "added   /moved/f",
            "changed /new/changed", "removed /new/removed", "removed /old/", "removed /old/f"])
        self.assertIn("the old file is in the checkpoint", self.succeed("diff", "--patch", ID))

    def test_it_goes_on_behaving_as_the_hosts_filesystem(self):
        shutil.copy(Path(__file__).with_name("shuffle.py"), self.bundle.rootfs)
        for seed in SEEDS:
            for top in (self.bundle.rootfs / str(seed), self.volume / str(seed)):
                self.write({name: name * 999 for name in ("a/a", "a/b/a", "a/b/b", "b/a/c", "b/c", "c")}, top)
                os.link(top / "a/a", top / "b/b")
                os.setxattr(top / "c", "user.a", b"lower")
            self.start_python("""
                sys.path.append("/")
                import random, shuffle
                shuffle.Side.identify = lambda _, status: shuffle.describe(status)
                seed = int(sys.argv[1])
                sides = shuffle.Side(f"/{seed}"), shuffle.Side(f"/volume/{seed}")
                for number in range(seed * 1200, (seed + 1) * 1200):
                    if number % 300 == 150: pause()
                    same(*(side.step(random.Random(number)) for side in sides))
                """, seed)
            for _ in range(4):
                self.cycle()
                self.go_on()
            self.finish(self.guest)


class Notices(Files):
    def test_locks_are_taken_again_inside_and_on_the_host(self):
        self.start_python("""
            def holder(fd, command, start):
                found = fcntl.fcntl(fd, command, struct.pack("hhqqi", fcntl.F_WRLCK, 0, start, 1, 0))
                return struct.unpack("hhqqi", found)
            for top in ("/volume", "/tmp"):
                whole, ranges = make(f"{top}/whole"), make(f"{top}/ranges")
                fcntl.flock(whole, fcntl.LOCK_EX), fcntl.lockf(ranges, fcntl.LOCK_EX, 5, 10)
                fcntl.fcntl(ranges, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_RDLCK, 0, 20, 0, 0))
            before = sorted(line.split()[1:] for line in open("/proc/locks"))
            pause()
            same(sorted(line.split()[1:] for line in open("/proc/locks")), before)
            same(error_of(fcntl.flock, make("/tmp/whole"), fcntl.LOCK_SH | fcntl.LOCK_NB), "EAGAIN")
            same(holder(make("/tmp/ranges"), fcntl.F_OFD_GETLK, 12), (fcntl.F_WRLCK, 0, 10, 5, 1))
            same(holder(ranges, fcntl.F_GETLK, 12)[0], fcntl.F_UNLCK)
            pause()
            """)
        self.cycle()
        self.go_on()
        with open(self.volume / "whole") as whole, open(self.volume / "ranges") as ranges:
            self.assertRaises(BlockingIOError, fcntl.flock, whole, fcntl.LOCK_SH | fcntl.LOCK_NB)
            self.assertRaises(BlockingIOError, fcntl.lockf, ranges, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 12)
        self.refuse_restore("/volume/whole", "holds its lock")

    def test_a_watched_file_that_the_host_moved_away_is_refused(self):
        self.write({"watched": ""}, self.volume)
        self.start_python("""
            import ctypes
            libc = ctypes.CDLL(None)
            same(libc.inotify_add_watch(libc.inotify_init(), b"/volume/watched", 0xfff), 1)
            pause()
            """)
        self.cycle()
        away = (self.volume / "watched").rename(self.bundle.path / "away")
        self.refuse_checkpoint("inotify watches inode", "moved out of sight")
        away.unlink()
        self.checkpoint()

    def test_watches_leases_and_owners_go_on_and_hear_nothing_of_it(self):
        self.survive("""
            import ctypes
            libc = ctypes.CDLL(None)
            def events():
                data, found = os.read(inotify, 4096), []
                while data:
                    watch, mask, _, length = struct.unpack_from("iIII", data)
                    found.append((watch, mask, data[16:16 + length].rstrip(b"\\0")))
                    data = data[16 + length:]
                return found
            def own(fd, number):
                signal.pthread_sigmask(signal.SIG_BLOCK, [number])
                fcntl.fcntl(fd, fcntl.F_SETOWN, os.getpid()), fcntl.fcntl(fd, fcntl.F_SETSIG, number)
                return fd
            held = [make(f"{top}/held", b"x") for top in ("/volume", "/tmp")]
            os.unlink("/volume/held"), os.unlink("/tmp/held")
            fcntl.fcntl(own(make("/volume/leased"), 40), fcntl.F_SETLEASE, fcntl.F_WRLCK)
            fcntl.fcntl(own(os.open("/dev/shm", 0), 41), fcntl.F_NOTIFY, fcntl.DN_CREATE)
            inotify = libc.inotify_init1(os.O_NONBLOCK)
            for path in (b"/dev", b"/volume", b"/tmp"): libc.inotify_add_watch(inotify, path, 0xfff)
            libc.inotify_rm_watch(inotify, 1), os.mkdir("/tmp/before")
            fcntl.fcntl(own(inotify, 42), fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
            pause()
            same(signal.sigpending(), set())
            os.mkdir("/volume/after"), os.mkdir("/dev/shm/new")
            same(events(), [(1, 0x8000, b""), (3, 0x40000100, b"before"), (2, 0x40000100, b"after")])
            same(error_of(os.open, "/volume/leased", os.O_NONBLOCK), "EAGAIN")
            same(signal.sigpending(), {40, 41, 42})
            same(libc.inotify_add_watch(inotify, b"/dev", 1), 4)
            """)
