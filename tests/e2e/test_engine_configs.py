"""What Docker, podman and kubelets send on hosts, and in releases, unlike the one that runs the tests."""
import json
import os
import socket

from bundle import bind, mount
from e2e.case import ID
from e2e.test_limits import CgroupTest

FILE_LABEL = "system_u:object_r:container_file_t:s0:c1,c2"


def device(path, kind, major, minor, **members):
    return {"path": path, "type": kind, "major": major, "minor": minor, **members}


class EngineConfigs(CgroupTest):
    def test_apparmor_and_selinux(self):
        labels = {"apparmorProfile": "docker-default", "selinuxLabel": "system_u:system_r:container_t:s0:c1,c2"}
        self.process.update(labels)
        self.config["linux"]["mountLabel"] = FILE_LABEL
        self.config["mounts"] += [mount("/run", "tmpfs", "mode=755", f'context="{FILE_LABEL}"', "size=1m"),
                                  bind(self.bundle.rootfs / "bin", "/shared", "Z", "rprivate")]
        self.run_in_background()
        (self.bundle.path / "process").write_text(json.dumps(self.process | {"args": ["ls", "/shared/sh"]}))
        self.assertEqual(self.succeed("exec", "--process", "process", ID), "/shared/sh\n")

    def test_settings_that_say_nothing(self):
        for swappiness, version in [(-1, "1.0.0-rc5"), (2**64 - 1, "1.0.2-dev"), (None, "1.3.0")]:
            self.config["ociVersion"] = version
            self.resources.update(
                memory={"limit": 0, "kernel": -1, "kernelTCP": 0, "swappiness": swappiness, "useHierarchy": True},
                cpu={"shares": 0, "realtimePeriod": 0, "cpus": ""}, pids={"limit": -1}, network={},
                blockIO={"weight": 0, "weightDevice": []}, hugepageLimits=[{"pageSize": "2MB", "limit": 0}])
            self.config["linux"].update(personality={"domain": "LINUX"}, timeOffsets={}, rootfsPropagation="rslave")
            self.assertEqual(self.output_of("echo ran"), "ran\n")

    def test_usual_sysctls_namespaces_and_mounts(self):
        sysctls = {"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ping_group_range": "0\t2147483647",
                   "kernel.domainname": "example", "net.ipv4.tcp_syncookies": "1",
                   "net.ipv4.ip_local_port_range": "2000\t3000", "net.ipv4.tcp_keepalive_time": "600",
                   "net.ipv6.conf.all.disable_ipv6": "0"}
        self.config["linux"]["sysctl"] = sysctls
        self.config["linux"]["namespaces"] += [{"type": "cgroup"}, {"type": "time"}]
        self.config["mounts"] += [mount("/sys/fs/cgroup", "cgroup", "ro", "nosuid", "noexec", "relatime"),
                                  bind(self.bundle.path, "/sys/fs/cgroup/systemd"), bind("/dev/null", "/etc/nothing"),
                                  bind(self.bundle.rootfs / "bin", "/dev/shm", "mode=1777", "size=65536k")]
        self.assertEqual(self.output_of(f"cat /etc/nothing; sysctl -n {' '.join(sysctls)}").splitlines(),
                         list(sysctls.values()))

    def test_a_later_capability_is_a_warning(self):
        self.bundle.grant("CAP_KILL", "CAP_LATER")
        self.set_script("grep CapEff /proc/self/status")
        done = self.runsc("run", ID)
        self.assertEqual(done.stdout.split(), ["CapEff:", f"{0x20:016x}"])
        self.assertRegex(done.stderr, "warning: .*CAP_LATER")

    def test_devices(self):
        self.config["linux"]["devices"] = [
            device("/dev/null", "c", 1, 3, fileMode=0o20640, uid=5, gid=6), device("/dev/deep/zero", "c", 1, 5),
            device("/dev/pipe", "p", 0, 0), device("/dev/disk", "b", 8, 0)]
        self.resources["devices"] = [{"allow": False, "access": "rwm"}, {"allow": True, "type": "b", "major": 8}]
        self.set_script("cd /dev; stat -c '%A %u:%g' null deep/zero pipe; test ! -e disk")
        self.refuse(["run", ID], "linux.devices[3]", "host device /dev/disk")
        self.resources["devices"] = [{"allow": True, "access": "rwm"}]
        self.bundle.save()
        self.assertEqual(self.succeed("run", ID), "crw-r----- 5:6\ncrw-rw-rw- 0:0\nprw-rw-rw- 0:0\n")

    def test_the_hosts_namespaces(self):
        del self.config["hostname"]
        self.config["linux"]["namespaces"] = [{"type": "mount"}]
        self.bundle.save()
        self.refuse(["run", ID], "--pid=host")
        self.config["linux"]["namespaces"].append({"type": "pid"})
        self.assertEqual(self.output_of("hostname"), socket.gethostname() + "\n")

    def test_a_tmpfs_starts_with_what_it_covers(self):
        covered = self.bundle.rootfs / "run"
        (covered / "a/b").mkdir(parents=True)
        (covered / "a/b/file").write_text("x" * 100000)
        (covered / "link").symlink_to("a/b/file")
        os.chown(covered / "a/b/file", 5, 6)
        os.chmod(covered / "a/b/file", 0o4750)
        covered.chmod(0o751)
        self.config["mounts"] += [mount("/run", "tmpfs", "tmpcopyup"), bind(self.bundle.rootfs / "bin", "/run/bin")]
        self.assertEqual(self.output_of("cd /run; stat -c %a .; stat -Lc '%a %u:%g %s' link; rm -r a link; ls"),
                         "751\n4750 5:6 100000\nbin\n")
        self.assertEqual(sorted(os.listdir(covered)), ["a", "link"])
