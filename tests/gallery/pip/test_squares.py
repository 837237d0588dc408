import subprocess

import squares


def test_pool():
    assert squares.total(100) == 338350


def test_script(capfd):
    subprocess.run(["environment/bin/squares", "3"], check=True)
    assert capfd.readouterr().out == "14\n"


def test_that_fails():
    assert squares.square(2) == 5
