"""examples/interpreter."""
import json
import shutil
import subprocess
from pathlib import Path

from bundle import TIMEOUT_SECONDS
from e2e.test_rootless import AS_USER, Users

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/interpreter"


class Interpreter(Users):
    def answers_to(self, *programs, prefix=(), seconds=TIMEOUT_SECONDS, first_lines=""):
        example = shutil.copytree(EXAMPLE, self.bundle.path / "example")
        done = subprocess.run([*prefix, "/usr/bin/python3", example / "interpreter.py",
                               "--runtime", self.bundle.runtime, "--timeout", str(seconds)],
                              input=first_lines + "".join(json.dumps({"code": code}) + "\n" for code in programs),
                              capture_output=True, encoding="latin-1", timeout=TIMEOUT_SECONDS, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return [json.loads(line) for line in done.stdout.splitlines()]

    def test_each_request_has_a_fresh_clone(self):
        draw = "import random; print(np.random.bytes(8).hex(), random.random())"
        *malformed, first, second, one_draw, another = self.answers_to(
            "open('note', 'w'); np.kept = 1; print(int(np.linalg.det(np.diag([6, 7])) + 0.5))",
            "import os; print(os.listdir(), hasattr(np, 'kept'), flush=True); 1 / 0", draw, draw,
            first_lines='{"code": null}\n\xff\n' + "[" * 100000 + "\n")
        self.assertEqual(first, {"status": 0, "output": "42\n"})
        self.assertEqual(second["status"], 1)
        self.assertRegex(second["output"], r"(?s)\A\[\] False\n.*ZeroDivisionError")
        self.assertEqual(len({*one_draw["output"].split(), *another["output"].split()}), 4)
        self.assertEqual([list(answer) for answer in malformed], [["error"]] * 3)

    def test_without_root_a_request_is_ended_at_its_timeout(self):
        self.become_user()
        (answer,) = self.answers_to("import time; time.sleep(1000)", prefix=AS_USER, seconds=0.3)
        self.assertEqual(answer["status"], 124, answer)
