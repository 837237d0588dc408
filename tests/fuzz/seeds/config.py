import json

SEEDS = [json.dumps({"ociVersion": "1.0.2", "root": {"path": "rootfs"},
                     "process": {"args": ["sh"], "cwd": "/"}}).encode()]
