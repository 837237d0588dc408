#!/usr/bin/env python3
"""Works out from a build's compiled seccomp filters what each lets through, whatever the arguments.

It checks that against the allowlists and the limit, and checks or writes docs/host-calls.md.
"""
import argparse
import difflib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/host-calls.md"
CALLS_MAX = 45

X86_64, I386, X32_BIT = 0xc000003e, 0x40000003, 0x40000000
NUMBERS = [*range(1024), X32_BIT - 1, 0x7fffffff, 0x80000000, 0xfffffffe]
LOAD, AND, JUMP, RETURN = 0x20, 0x54, 0x05, 0x06
TESTS = {0x15: int.__eq__, 0x25: int.__gt__, 0x35: int.__ge__, 0x45: int.__and__}
KILL_PROCESS, TRAP, ERRNO, NOTIFY, ALLOW = 0x8000, 0x3, 0x5, 0x7fc0, 0x7fff

SENTRY, STUBS = "sentry_network_filter", "stub_filter"
TITLES = {SENTRY: "The Sentry", STUBS: "The stubs", "sentry_filter": None, "file_gofer_filter": "The file Gofer",
          "network_gofer_filter": "The network Gofer", "proxy_filter": "The proxy",
          "sentry_ptrace_network_filter": "The Sentry on ptrace", "ptrace_stub_filter": "The stubs on ptrace",
          "sentry_ptrace_filter": None}
PLATFORMS = {"systrap": (SENTRY, STUBS), "ptrace": ("sentry_ptrace_network_filter", "ptrace_stub_filter")}

INTRODUCTION = """# Host calls

`make host-calls` writes this page from the compiled filters, and a test keeps it current. A call that
is not listed kills the process; in a stub it traps to the Sentry. So does any call by the 32-bit or x32
entry. "Checked" means that the filter also tests the call's arguments.

Recent kernels exempt `uretprobe` and `uprobe` (335 and 336) from every filter. Called from anywhere but
a probe, the first raises SIGILL and the second fails.
"""


def output_of(*command):
    return subprocess.check_output(command, text=True)


def call_names():
    text = "".join(path.read_text() for path in (ROOT / "abi/linux/syscalls").glob("*.def"))
    return {int(number): name for number, name in re.findall(r"^\w+\((\d+), (\w+)", text, re.MULTILINE)}


class Filter:
    def __init__(self, source, listing):
        self.program = [[int(field, 0) for field in step.split(",")]
                        for step in re.findall(r"^    \{(.*)\},$", source, re.MULTILINE)]
        self.is_instrumented = "with sanitizer calls" in source
        self.reasons = {}
        for line in listing.splitlines():
            name, reason = line.split("\t")
            self.reasons.setdefault(name, []).append(reason)

    def outcomes(self, number, architecture=X86_64):
        """Pairs of an action and whether an argument decided it. None is a word that can be anything."""
        known = {0: number, 4: architecture}
        found, seen, paths = set(), set(), [(0, None, False)]
        while paths:
            if (path := paths.pop()) in seen:
                continue
            seen.add(path)
            place, word, by_argument = path
            code, if_true, if_false, operand = self.program[place]
            if code == RETURN:
                found.add((operand >> 16, by_argument))
            elif code == LOAD:
                paths.append((place + 1, known.get(operand), by_argument or operand >= 16))
            elif code == AND:
                paths.append((place + 1, word and word & operand, by_argument))
            elif code == JUMP:
                paths.append((place + 1 + operand, word, by_argument))
            else:
                test = TESTS[code]
                skips = (if_true, if_false) if word is None else [if_true if test(word, operand) else if_false]
                paths += [(place + 1 + skip, word, by_argument) for skip in skips]
        return found

    def calls(self):
        """For each number that is not always fatal or trapped, one such outcome."""
        return {number: min(outcomes) for number in NUMBERS
                if (outcomes := {outcome for outcome in self.outcomes(number)
                                 if outcome[0] not in (KILL_PROCESS, TRAP)})}

    def admits_another_entry(self):
        return any(action not in (KILL_PROCESS, TRAP) for number in range(1024)
                   for action, _ in self.outcomes(number, I386) | self.outcomes(number | X32_BIT))


def load_filters(build):
    filters = {STUBS: Filter(output_of(build / "tests/unit/stub-filter"), "")}
    for program in build.glob("*/**/*-allowlist"):
        name = program.name.removesuffix("allowlist").replace("-", "_") + "filter"
        filters[name] = Filter((program.parent / f"{name}.c").read_text(), output_of(program))
    return filters


def reaching_the_host(calls):
    return {number for number, (action, _) in calls.items() if action != ERRNO}


def table(title, calls, reasons, names):
    lines = [f"\n## {title}\n", f"{len(reaching_the_host(calls))} calls.\n",
             "| Call | Arguments | Use |", "|---|---|---|"]
    for number, (action, checked) in sorted(calls.items(), key=lambda call: names[call[0]]):
        uses = reasons.get(names[number]) or ["only from the stub's code"]
        lead = {ERRNO: "Fails without reaching the host: ", NOTIFY: "Only by the Sentry's leave, and "}.get(action, "")
        use = lead + "; ".join(dict.fromkeys(uses))
        lines.append(f"| `{names[number]}` | {'Checked' if checked else 'Any'} | {use[0].upper()}{use[1:]} |")
    return "\n".join(lines) + "\n"


def host_surface(calls):
    """The doorbell's call is among them, since a Sentry that has fallen can let it go ahead."""
    return {platform: set().union(*(reaching_the_host(calls[name]) for name in members))
            for platform, members in PLATFORMS.items()}


def page(filters, calls, names):
    text = INTRODUCTION + "\n| Platform | Distinct calls of the Sentry and its stubs together |\n|---|---|\n"
    text += "".join(f"| {platform} | {len(numbers)} |\n" for platform, numbers in host_surface(calls).items())
    only_with_network = sorted(f"`{names[number]}`" for number in calls[SENTRY].keys() - calls["sentry_filter"].keys())
    text += f"\nUnder `--network=none` the Sentry lacks {', '.join(only_with_network)}.\n"
    return text + "".join(table(title, calls[name], filters[name].reasons, names)
                          for name, title in TITLES.items() if title)


def complaints(filters, calls, names):
    for name, found in filters.items():
        admitted = {names.get(number, str(number)) for number in calls[name]}
        if name not in TITLES:
            yield f"{name} has no title in {__file__}"
        if found.reasons and admitted != found.reasons.keys():
            yield f"{name} and its allowlist differ in {admitted ^ found.reasons.keys()}"
        if found.admits_another_entry():
            yield f"{name} admits a 32-bit or x32 call"
    if filters[SENTRY].is_instrumented:
        return
    for platform, numbers in host_surface(calls).items():
        if len(numbers) > CALLS_MAX:
            yield f"on {platform}, the Sentry and its stubs have {len(numbers)} calls; the limit is {CALLS_MAX}"
    yield from difflib.unified_diff(PAGE.read_text().splitlines(), page(filters, calls, names).splitlines(),
                                    "docs/host-calls.md", "what `make host-calls` would write", lineterm="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--write", action="store_true", help="write the page first")
    arguments = parser.parse_args()
    filters, names = load_filters(arguments.build), call_names()
    calls = {name: found.calls() for name, found in filters.items()}
    if arguments.write:
        PAGE.write_text(page(filters, calls, names))
    found = list(complaints(filters, calls, names))
    print(*found, sep="\n", end="\n" * bool(found))
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
