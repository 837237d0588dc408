#!/usr/bin/env python3
"""A code interpreter: starts Python with numpy once, and answers each request in a fresh clone of it.

Each line of the input is a request, such as {"code": "print(np.arange(4).sum())"}, and gets a line of
output, such as {"status": 0, "output": "6\\n"}. It needs the host's python3-numpy, and no root.
"""
import argparse
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

OUTPUT_BYTES_MAX = 1 << 20
MEMORY_BYTES = 1 << 30
SHOWN = ("/usr", "/etc/alternatives")


@dataclasses.dataclass(frozen=True)
class Answer:
    status: int  # 124 if the time ran out
    output: str


class Interpreter:
    """Keeps its bundle, image and state in `folder`. Any number of threads can call `answer` at once."""

    def __init__(self, folder: Path, runtime: str, seconds: float) -> None:
        self.folder = folder
        self.numbers = itertools.count()
        self.runtime = [runtime, "--root", str(folder / "state"), "--overlay", "--network=none"]
        (folder / "policy.json").write_text(json.dumps({"limits": {"timeout_seconds": seconds}}))
        self.make_bundle()
        self.make_image()

    def make_bundle(self) -> None:
        """The root is empty but for the host's programs and libraries."""
        rootfs = self.folder / "rootfs"
        for name in ("proc", "dev", "sys", "tmp", *SHOWN):
            (rootfs / name.lstrip("/")).mkdir(parents=True)
        for name in ("bin", "lib", "lib64"):
            (rootfs / name).symlink_to(f"usr/{name}")
        is_root = os.geteuid() == 0
        subprocess.run([*self.runtime, "spec", *([] if is_root else ["--rootless"])], cwd=self.folder, check=True)
        path = self.folder / "config.json"
        config = json.loads(path.read_text())
        worker = Path(__file__).with_name("worker.py").read_text()
        config["process"] |= {"args": ["/usr/bin/python3", "-c", worker], "cwd": "/tmp", "terminal": False}
        config["root"]["readonly"] = False
        config["mounts"] += [{"destination": name, "source": name, "options": ["bind", "ro"]} for name in SHOWN]
        if is_root:
            config["linux"]["resources"]["memory"] = {"limit": MEMORY_BYTES}
        path.write_text(json.dumps(config))

    def make_image(self) -> None:
        with subprocess.Popen([*self.runtime, "run", f"{self.folder.name}-first"], cwd=self.folder,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
            assert first.stdout
            if first.stdout.readline() != b"ready\n":
                raise RuntimeError("Python with numpy did not start")
            subprocess.run([*self.runtime, "checkpoint", f"{self.folder.name}-first"], cwd=self.folder, check=True)

    def answer(self, code: str) -> Answer:
        """Output past the limit meets a closed pipe."""
        name = f"{self.folder.name}-{next(self.numbers)}"
        with tempfile.TemporaryFile() as program:
            program.write(code.encode(errors="replace"))
            program.seek(0)
            with subprocess.Popen([*self.runtime, "--policy", "policy.json", "restore", name], cwd=self.folder,
                                  stdin=program, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as clone:
                assert clone.stdout
                output = clone.stdout.read(OUTPUT_BYTES_MAX)
        return Answer(clone.returncode, output.decode(errors="replace"))


def reply_to(line: bytes, interpreter: Interpreter) -> dict[str, object]:
    try:
        code = json.loads(line)["code"]
    except (ValueError, KeyError, TypeError, RecursionError):
        code = None
    if not isinstance(code, str):
        return {"error": 'a request is a JSON object with a string named "code"'}
    return dataclasses.asdict(interpreter.answer(code))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runtime", default="runsc-c", help="the command (default: runsc-c)")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for each request (default: 30)")
    given = parser.parse_args()
    runtime = os.path.abspath(given.runtime) if "/" in given.runtime else given.runtime
    with tempfile.TemporaryDirectory(prefix="interpreter-") as folder:
        try:
            interpreter = Interpreter(Path(folder), runtime, given.timeout)
        except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
            sys.exit(f"interpreter: {error}")
        for line in sys.stdin.buffer:
            print(json.dumps(reply_to(line, interpreter)), flush=True)


if __name__ == "__main__":
    main()
