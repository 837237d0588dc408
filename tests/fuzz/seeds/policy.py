import json

from fuzz.seeds import words_of

POLICIES = [
    {"egress": {"allow": ["a.example", "*.b.example:443", "bücher.example"], "deny": ["c.b.example"]}},
    {"egress": {"allow": ["192.0.2.0/24:80", "[2001:db8::/32]:443", "*"], "resolve_to_private": ["10.0.0.0/8"]}},
    {"egress": {"inspect": ["a.example"],
                "credentials": [{"host": "a.example", "header": "X-Key", "prefix": "a ", "from_file": "/key"}]}},
    {"version": 1, "ingress": {"ports": [443]}, "host_sockets": ["/run/socket"], "limits": {"cpu_seconds": 1.5}},
    {"flags": {"policy": "/a", "debug": True}, "policies": {"a": {}, "b": "/b"}},
]
PLACES = ["192.0.2.1:80", "[64:ff9b::a00:1]:443"]
SEEDS = ["\n".join([json.dumps(policy, ensure_ascii=False), json.dumps(POLICIES[index]), "A.example.", place, "\0"])
         .encode() for policy in POLICIES for index, place in enumerate(PLACES)]
WORDS = words_of(POLICIES)
MAX_LENGTH = 2048
