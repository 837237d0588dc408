"""Times start-up, basic operations and real jobs under runsc-c, beside runc. It must run as root."""
import json
import os
import statistics
import sys
from pathlib import Path

from bench import chart, session
from bench.cases import CASES
from bench.session import BASELINE, ratio

QUANTITY_NAMES = {"wall": "", "processor": ": processor time", "memory": ": memory", "wake-ups": ": wake-ups"}


def mean_ratio(results, name, quantity):
    ratios = [ratio(result["figures"], name, quantity) for result in results if result["group"] == "jobs"]
    return statistics.geometric_mean(ratios) if ratios and all(ratios) else None


def compare(cases, runtimes, rounds):
    session.print_heading("Wall time, unless it says otherwise", runtimes)
    results = []
    for number, case in enumerate(cases, 1):
        figures = session.take_turns(f"[{number}/{len(cases)}] {case.name}", case.measure, runtimes,
                                     rounds * case.repeats)
        for quantity in next(iter(figures.values()), ["wall"]):
            session.print_row(case.title + QUANTITY_NAMES[quantity],
                              [session.write_ratio(figures, name, quantity) for name in runtimes])
        results.append({"name": case.name, "title": case.title, "group": case.group, "figures": figures})
    for quantity in "wall", "processor":
        means = [mean_ratio(results, name, quantity) for name in runtimes]
        if any(means):
            session.print_row("Geometric mean of the jobs" + QUANTITY_NAMES[quantity],
                              [f"{mean:.2f}x" if mean else "failed" for mean in means])
    return results


def draw_chart(results, names):
    rows = {result["title"]: [ratio(result["figures"], name, "wall") for name in names]
            for result in results if result["group"] in ("jobs", "control")}
    rows["Geometric mean, without the control"] = [mean_ratio(results, name, "wall") for name in names]
    return chart.draw(f"Wall time as a multiple of {BASELINE}'s (shorter is better)", names, rows)


def main(description, every_case, open_runtimes):
    parser = session.make_parser(description)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the medians, in seconds and bytes")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the jobs as SVG, if all of them ran")
    arguments = parser.parse_args()
    cases = session.select(parser, arguments, every_case)
    with session.prepare(parser, arguments) as (commands, guest), open_runtimes(commands, guest) as runtimes:
        results = compare(cases, runtimes, arguments.rounds)
    if arguments.json:
        report = {"version": 1, "kernel": os.uname().release, "cores": len(os.sched_getaffinity(0)),
                  "rounds": arguments.rounds, "cases": results}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if any(len(result["figures"]) < len(commands) for result in results):
        return 1
    if arguments.chart and all(case in cases for case in CASES if case.group == "jobs"):
        arguments.chart.write_text(draw_chart(results, [name for name in commands if name != BASELINE]))
    return 0


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, session.direct_runtimes))
