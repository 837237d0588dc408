"""What config.json asks for is what the guest gets."""
import json
import os
import subprocess

from bundle import TIMEOUT_SECONDS, bind, mount
from e2e.case import ID, SandboxTest
from e2e.network import lend_programs


class Config(SandboxTest):
    def share(self, name):
        folder = self.bundle.path / name
        folder.mkdir()
        (folder / "file").write_text(f"in {name}\n")
        return folder

    def test_the_output_of_spec_runs(self):
        self.succeed("spec")
        self.refuse(["spec"], "config.json exists")
        self.assertIn("from runsc-c", self.succeed("run", ID, input="echo from $(hostname)\nexit\n"))

    def test_arguments_environment_and_names(self):
        self.process.update(args=["sh", "-c", 'echo "$1|$A|$(pwd)|$(hostname)|$$"', "-", "é 'x'"],
                            env=["PATH=/bin", "A=b=c"], cwd="/made/for/it")
        self.bundle.save()
        self.assertEqual(self.succeed("run", ID), "é 'x'|b=c|/made/for/it|box|1\n")

    def test_a_large_environment(self):
        self.process["env"] += [f"V{n}={'x' * 100000}" for n in range(10)]
        self.assertEqual(self.output_of("echo ${#V9}"), "100000\n")

    def test_home_comes_from_the_password_file(self):
        self.assertEqual(self.output_of("echo $HOME"), "/\n")
        (self.bundle.rootfs / "etc").mkdir()
        (self.bundle.rootfs / "etc/passwd").write_text("a:x:10:0::/a:/bin/sh\nroot:x:0:0::/root:/bin/sh\n")
        self.assertEqual(self.output_of("echo $HOME"), "/root\n")

    def test_user_groups_and_umask(self):
        self.process["user"] = {"uid": 1000, "gid": 100, "additionalGids": [7, 5], "umask": 0o27}
        self.assertEqual(self.output_of("id -u; id -G; umask; touch /file 2>&1; true"),
                         "1000\n100 5 7\n0027\ntouch: /file: Permission denied\n")

    def test_capabilities_and_no_new_privileges(self):
        self.bundle.grant("CAP_CHOWN", "CAP_KILL")
        self.process["noNewPrivileges"] = True
        self.assertEqual(self.output_of("grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/1/status").split(),
                         ["CapEff:", f"{0x21:016x}", "CapBnd:", f"{0x21:016x}", "NoNewPrivs:", "1"])

    def test_resource_limits(self):
        self.process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 64, "hard": 128},
                                   {"type": "RLIMIT_CORE", "soft": 2**64 - 1, "hard": 2**64 - 1}]
        self.assertEqual(self.output_of("ulimit -Sn; ulimit -Hn; ulimit -c"), "64\n128\nunlimited\n")

    def test_the_root_is_written_through_unless_read_only(self):
        self.output_of("echo saved >/file")
        self.assertEqual((self.bundle.rootfs / "file").read_text(), "saved\n")
        self.config["root"]["readonly"] = True
        self.assertIn("Read-only file system", self.output_of("rm /file 2>&1; touch /tmp/fine"))

    def test_bind_mounts(self):
        writable, fixed = self.share("writable"), self.share("fixed")
        self.config["mounts"] += [bind("writable", "/deep/w"), bind(fixed, "/tmp/r", "ro"),
                                  bind(fixed / "file", "/etc/one", "ro")]
        self.assertEqual(self.output_of("cat /deep/w/file /tmp/r/file /etc/one; echo new >/deep/w/new"),
                         "in writable\nin fixed\nin fixed\n")
        self.assertEqual((writable / "new").read_text(), "new\n")
        errors = self.output_of("touch /tmp/r/new /etc/one 2>&1; true")
        self.assertEqual(errors.count("Read-only file system"), 2)

    def test_mount_options(self):
        self.config["mounts"] += [mount("/small", "tmpfs", "size=64k", "mode=750", "noexec") | {"source": "shm"}]
        self.assertEqual(self.output_of("grep -c '^shm /small tmpfs' /proc/mounts"), "1\n")
        output = self.output_of("exec 2>&1; stat -c %a /small; echo >/small/x; chmod +x /small/x; /small/x;"
                                "head -c 100000 /dev/zero | cat >/small/big; true")
        self.assertRegex(output, "750\n.*Permission denied\n.*No space left")

    def test_reading_leaves_the_access_time_of_a_noatime_bind_mount(self):
        folder = self.share("folder")
        os.utime(folder / "file", (1, 2))
        self.config["mounts"] += [bind(folder, "/folder", "noatime")]
        self.assertEqual(self.output_of("cat /folder/file"), "in folder\n")
        self.assertEqual((folder / "file").stat().st_atime, 1)

    def test_a_bind_mount_inherits_nosuid_from_the_host(self):
        folder = self.share("folder")
        self.config["mounts"] += [bind(folder, "/inherits"), bind(folder, "/overrides", "suid")]
        self.set_script("grep -oE '/(inherits|overrides) 9p rw(,nosuid)?' /proc/mounts")
        script = 'mount -t tmpfs -o nosuid tmpfs "$0" && exec "$@"'
        output = subprocess.check_output(["unshare", "--mount", "sh", "-c", script, folder,
                                          *self.bundle.command("run", ID)],
                                         cwd=self.bundle.path, text=True, timeout=TIMEOUT_SECONDS)
        self.assertEqual(output, "/inherits 9p rw,nosuid\n/overrides 9p rw\n")

    def test_masked_and_read_only_paths(self):
        self.config["mounts"] += [bind(self.share(name), f"/{name}") for name in "abc"]
        self.config["linux"].update(maskedPaths=["/a", "/b/file", "/proc/meminfo", "/absent"],
                                    readonlyPaths=["/c", "/absent"])
        self.assertEqual(self.output_of("ls /a; cat /b/file /proc/meminfo /c/file; touch /c/new 2>&1; true"),
                         "in c\ntouch: /c/new: Read-only file system\n")

    def test_a_mask_hides_the_mounts_at_and_below_it(self):
        folder = self.share("folder")
        self.config["mounts"] += [bind(folder, "/above/one"), bind(folder, "/above/one/two"),
                                  bind(folder / "file", "/above/file"), bind(folder / "file", "/single")]
        self.config["linux"]["maskedPaths"] = ["/above", "/single"]
        self.assertEqual(self.output_of("ls /above; cat /single; echo nothing"), "nothing\n")

    def test_devices_are_there_with_or_without_a_mount(self):
        for mounts in (self.config["mounts"], []):
            self.config["mounts"] = mounts
            self.assertEqual(self.output_of("echo >/dev/null; head -c3 /dev/urandom | wc -c"), "3\n")

    def test_sysctls(self):
        self.config["linux"]["sysctl"] = {"net.core.somaxconn": "77"}
        self.assertEqual(self.output_of("cat /proc/sys/net/core/somaxconn"), "77\n")

    def test_limits_on_system_v_objects(self):
        limits = {"msgmni": 1, "msgmnb": 20000, "msgmax": 9000, "shmmax": 8192, "shmall": 3, "shmmni": 3}
        source = """if True:
            import ctypes, errno
            c = ctypes.CDLL(None, use_errno=True)
            def say(result): print("ok" if result >= 0 else errno.errorcode[ctypes.get_errno()], end=" "); return result
            queue = say(c.msgget(0, 0o600)); say(c.msgget(0, 0o600))
            for size in 9001, 9000, 9000, 9000: say(c.msgsnd(queue, b"\\1" + bytes(9100), size, 0o4000))
            for size in 8193, 8192, 8192, 1, 1: say(c.shmget(0, size, 0o600))
        """
        expected = "ok ENOSPC EINVAL ok ok EAGAIN EINVAL ok ENOSPC ok ENOSPC "
        writes = "".join(f"echo {value} >/proc/sys/kernel/{name}; " for name, value in limits.items())
        on_linux = ["unshare", "--ipc", "sh", "-ec", writes + '/usr/bin/python3 -c "$0"', source]
        self.assertEqual(subprocess.check_output(on_linux, text=True), expected)
        lend_programs(self.bundle)
        self.config["linux"]["sysctl"] = {f"kernel.{name}": str(value) for name, value in limits.items()}
        self.process["args"] = ["/usr/bin/python3", "-c", source]
        self.bundle.save()
        self.assertEqual(self.succeed("run", ID), expected)

    def test_a_config_from_windows(self):
        self.process["args"] = ["echo", "read"]
        text = json.dumps(self.config, indent=2).replace("\n", "\r\n")
        (self.bundle.path / "config.json").write_bytes(text.encode("utf-8-sig"))
        self.assertEqual(self.succeed("run", ID), "read\n")
