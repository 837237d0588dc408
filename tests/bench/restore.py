"""Times restoring Python with numpy to its first answer, beside starting `echo` and starting that Python."""
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import session
from bench.containers import TIMEOUT_SECONDS, Failure

INTERPRETER = ["python3", "-u", "-c", "import sys, numpy\nprint('ready')\nfor line in sys.stdin: print(eval(line))"]
REQUEST, ANSWER = "int(numpy.linalg.norm(numpy.full((6, 6), 7.0)))\n", "42\n"
ROWS = {"echo": "Starting `echo`", "start": "Starting Python with numpy", "restore": "Restoring Python with numpy"}


def with_action(run, *action):
    """Gives the command that does something else to the container which `run` starts."""
    return [*run[:run.index("run")], *map(str, action), run[-1]]


@contextlib.contextmanager
def talk_to(command):
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        with subprocess.Popen(["timeout", "--foreground", "--signal=KILL", str(TIMEOUT_SECONDS), *command], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as child:
            try:
                yield child
            except Failure as failure:
                errors.seek(0)
                raise Failure(f"{failure}\n{errors.read()}") from None


def await_line(child, line):
    if line not in child.stdout:
        raise Failure(f"it never said {line!r}")


def seconds_to_answer(command):
    start = time.perf_counter()
    with talk_to(command) as child:
        with contextlib.suppress(BrokenPipeError):
            child.stdin.buffer.raw.write(REQUEST.encode())
        await_line(child, ANSWER)
        return time.perf_counter() - start


def save(runtime, image):
    with runtime.container(INTERPRETER) as run, talk_to(run) as child:
        await_line(child, "ready\n")
        done = subprocess.run(with_action(run, "checkpoint", "--image-path", image), capture_output=True, text=True,
                              timeout=TIMEOUT_SECONDS, check=False)
        if done.returncode:
            raise Failure(done.stderr)


def measure(runtime, image):
    if not image.exists():
        save(runtime, image)
    figures = {}
    for row, arguments in ("echo", ["echo", ANSWER.strip()]), ("start", INTERPRETER), ("restore", INTERPRETER):
        with runtime.container(arguments) as run:
            restore = with_action(run, "restore", "--image-path", image, "--bundle", run[-2])
            figures[row] = seconds_to_answer(restore if row == "restore" else run)
    return figures


def main():
    parser = session.make_parser(__doc__)
    parser.set_defaults(rounds=21)
    arguments = parser.parse_args()
    with session.prepare(parser, arguments) as (commands, guest), \
            tempfile.TemporaryDirectory(prefix="runsc-c-bench-") as images:
        del commands[session.BASELINE]  # it would need CRIU
        with session.direct_runtimes(commands, guest) as runtimes:
            subjects = {name: (runtime, Path(images) / str(index))
                        for index, (name, runtime) in enumerate(runtimes.items())}
            figures = session.take_turns("restore", lambda subject: measure(*subject), subjects, arguments.rounds)
    session.print_heading("Time to the first answer", list(commands))
    for row, title in ROWS.items():
        session.print_row(title, [session.write_ratio(figures, name, row)
                                  for name in commands])
    return len(figures) < len(commands)


if __name__ == "__main__":
    sys.exit(main())
