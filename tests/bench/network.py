"""Measures iperf3 between a container and another network namespace, beside runc. It must run as root."""
import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from bundle import Bundle
from e2e.network import SERVER, Namespace, join, lend_programs, serve_names, set_network, use_resolver

NAME = "bench.example"


def throughput(outside, runtime, options, inside, arguments):
    """In Gbit/s, as the receiver counts it."""
    with Bundle(runtime) as bundle:
        set_network(bundle.config, inside.path)
        lend_programs(bundle)
        use_resolver(bundle)
        bundle.config["process"]["args"] = ["/usr/bin/iperf3", "--json", "-4", "--client", NAME, *arguments]
        bundle.save()
        with outside.call(lambda: subprocess.Popen(["iperf3", "--server", "--one-off", "--forceflush"],
                                                   stdout=subprocess.PIPE, text=True)) as server:
            try:
                next(line for line in server.stdout if "listening" in line)
                report = subprocess.check_output(bundle.command(*options(bundle), "run", "bench"), cwd=bundle.path)
            finally:
                server.kill()
    return json.loads(report)["end"]["sum_received"]["bits_per_second"] / 1e9


def name_rule(bundle):
    policy = bundle.path / "policy.json"
    policy.write_text(json.dumps({"egress": {"allow": [NAME], "resolve_to_private": [SERVER + "/32"]}}))
    return ["--policy", policy]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", type=Path)
    parser.add_argument("--seconds", default="3")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    runtime = arguments.runtime.resolve()
    contenders = {"runc": ("runc", lambda _: []), "no policy": (runtime, lambda _: []),
                  "name rule": (runtime, name_rule)}
    with Namespace() as inside, Namespace() as outside:
        join(inside, outside)
        serve_names(outside, {NAME: SERVER})
        for direction, flags in ("sending", []), ("receiving", ["--reverse"]):
            rounds = [[throughput(outside, *contender, inside, ["--time", arguments.seconds, *flags])
                       for contender in contenders.values()] for _ in range(arguments.rounds)]
            rates = [statistics.median(rates) for rates in zip(*rounds)]
            for name, rate in zip(contenders, rates):
                print(f"{direction:10} {name:10} {rate:6.1f} Gbit/s {rate / rates[0]:5.0%}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
