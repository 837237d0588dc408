import json

from fuzz.seeds import words_of

STATE = {"version": 1, "status": "running", "standIn": {"pid": 0, "started": 5}, "sentry": {"pid": 0, "started": 6},
         "bundle": "/b", "rootfs": "/b/r", "created": "2001-01-01T00:00:00Z", "annotations": {"a": "b"},
         "hooks": {"poststop": [{"path": "/hook"}]}, "cgroup": {"memory": "/a", "pids": "/b"},
         "resolvers": {"base": "/b/r", "rest": "/etc/resolv.conf", "inode": 2, "found": "::1", "chosen": ""}}
SEEDS = [json.dumps(STATE).encode()]
WORDS = words_of(STATE) + [b"null", b"1e999", b"9007199254740993", b"[]", b"{}"]
