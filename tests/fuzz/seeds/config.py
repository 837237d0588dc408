import json

from fuzz.seeds import words_of

LEAST = {"ociVersion": "1.0.2", "root": {"path": "rootfs"}, "process": {"args": ["sh"], "cwd": "/"}}
MAP = [{"containerID": 0, "hostID": 1000, "size": 10}]
DEVICE = {"major": 8, "minor": 0}
PARTS = [
    {"hostname": "box", "domainname": "example", "root": {"path": "rootfs", "readonly": True}},
    {"process": {"args": ["sh", "-c", "true"], "cwd": "/tmp", "env": ["A=b"], "terminal": True,
                 "consoleSize": {"height": 24, "width": 80}, "noNewPrivileges": True, "oomScoreAdj": -5,
                 "user": {"uid": 1, "gid": 2, "umask": 18, "additionalGids": [3]},
                 "capabilities": {"bounding": ["CAP_KILL"], "ambient": ["CAP_CHOWN"]},
                 "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 10, "hard": 2 ** 64 - 1}]}},
    {"mounts": [{"destination": "/dev", "type": "tmpfs", "options": ["nosuid", "mode=755", "tmpcopyup"]},
                {"destination": "/proc", "type": "proc"}, {"destination": "/sys/fs/cgroup", "type": "cgroup"},
                {"destination": "a/../b", "type": "bind", "source": "rootfs", "options": ["rbind", "ro"]}]},
    {"hooks": {"prestart": [{"path": "/hook", "args": ["hook"], "env": ["A=b"], "timeout": 1}]},
     "annotations": {"runsc-c.policy.narrow": '{"egress": {"allow": ["a.example"]}}', "other": ""}},
    {"linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "user", "network")],
               "uidMappings": MAP, "gidMappings": MAP}},
    {"linux": {"maskedPaths": ["/proc/kcore"], "readonlyPaths": ["/proc/sys"], "sysctl": {"net.a": "1"},
               "cgroupsPath": "/a/b", "personality": {"domain": "LINUX"},
               "devices": [{"path": "/dev/a", "type": "c", "major": 1, "minor": 3, "fileMode": 438}]}},
    {"linux": {"resources": {"memory": {"limit": 2 ** 30, "swap": -1, "swappiness": 1}, "pids": {"limit": 9},
                             "cpu": {"quota": 50000, "period": 100000, "shares": 2, "cpus": "0-1,3"},
                             "blockIO": {"weight": 10, "throttleReadBpsDevice": [DEVICE | {"rate": 1}]},
                             "devices": [{"allow": False}], "unified": {"memory.high": "1"}}}},
    {"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ERRNO", "architectures": ["SCMP_ARCH_X86_64"], "syscalls": [
        {"names": ["read", "clone"], "action": "SCMP_ACT_ALLOW",
         "args": [{"index": 0, "value": 4, "valueTwo": 4, "op": "SCMP_CMP_MASKED_EQ"}]}]}}},
]


def config_with(part):
    linux = {"namespaces": [{"type": "pid"}, {"type": "mount"}]} | part.get("linux", {})
    return json.dumps(LEAST | part | {"linux": linux}, separators=(",", ":")).encode()


SEEDS = [*map(config_with, PARTS), b"\xef\xbb\xbf" + config_with({}) + b"\r\n"]
WORDS = words_of(PARTS) + [b"null", b"1e999", b"-1", b"[]", b"{}", b"\\u0000"]
