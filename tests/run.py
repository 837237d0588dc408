#!/usr/bin/env python3
"""Runs the unit, syscall-compat and end-to-end tests of each build. It must run as root."""
import argparse
import concurrent.futures
import functools
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import compat
import compat_checkpoints
from bundle import TIMEOUT_SECONDS
from compat import compat_programs, introspect

TESTS = Path(__file__).resolve().parent

# A sample of what `make test-checkpoints` does to every case.
CHECKPOINTED_CASES = {"socket_control": ["rights_arrive", "cycles_through_a_backlog"]}


# A job runs some tests, and gives how many passed, how many failed, and what they printed.

def unit_job(build, test):
    done = subprocess.run(["timeout", "--signal=KILL", str(TIMEOUT_SECONDS), *test["cmd"]],
                          env=os.environ | test["env"], cwd=build, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace", check=False)
    counts = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", done.stdout)
    total, failures, errors = map(int, counts.groups()) if counts else (1, 0, 0)
    failed = max(failures + errors, int(done.returncode != 0))
    return total - failed, failed, done.stdout


def compat_job(runtime, program, place):
    done = compat.run(runtime, program, place)
    passed = len(re.findall(r"^ok ", done.stdout, re.MULTILINE))
    failed = len(re.findall(r"^not ok ", done.stdout, re.MULTILINE))
    return passed, max(failed, int(done.returncode != 0 or not passed)), done.stdout


def end_to_end_job(runtime, case):
    case.runtime = runtime
    result = case.run(unittest.TestResult())
    problems = [f"{test}\n{trace}" for test, trace in result.errors + result.failures + result.skipped]
    return int(not problems), int(bool(problems)), "".join(problems)


def cases_of(suite):
    for member in suite:
        yield from cases_of(member) if isinstance(member, unittest.TestSuite) else [member]


def jobs_of(builds):
    """The compat programs are the first build's, since they are never instrumented."""
    for build in builds:
        runtime = build / "runsc-c"
        for test in introspect(build, "tests"):
            yield f"{build.name} unit {test['name']}", functools.partial(unit_job, build, test)
        for program in compat_programs(builds[0]):
            for place in compat.PLACES[build != builds[0]:]:
                if place == "overlay" and program.name not in compat.FILE_PROGRAMS:
                    continue
                if (program.name, place) == ("hot_calls", "ptrace"):
                    continue  # it is about patching, and its signals come faster than a loaded host can trace them
                yield (f"{build.name} compat {program.name} {place}",
                       functools.partial(compat_job, runtime, program, place))
            if cases := CHECKPOINTED_CASES.get(program.name):
                yield (f"{build.name} compat {program.name} with checkpoints",
                       functools.partial(compat_checkpoints.run, runtime, program, "gofer", cases))
        for case in cases_of(unittest.TestLoader().discover(str(TESTS / "e2e"), top_level_dir=str(TESTS))):
            yield (f"{build.name} e2e {case.id().removeprefix('e2e.')}",
                   functools.partial(end_to_end_job, runtime, case))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, metavar="BUILD", help="a meson build folder")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the tests whose names match")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("the tests make containers, so they must run as root")
    builds = [build.resolve() for build in arguments.builds]
    jobs = {name: job for name, job in jobs_of(builds) if re.search(arguments.only, name)}
    total_passed = total_failed = 0
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        for name, (passed, failed, output) in zip(jobs, pool.map(lambda job: job(), jobs.values())):
            print(f"FAILED {name}\n{output}" if failed else f"ok     {name}", flush=True)
            total_passed += passed
            total_failed += failed
    print(f"{total_passed} passed, {total_failed} failed")
    return int(total_failed > 0 or total_passed == 0)


if __name__ == "__main__":
    sys.exit(main())
