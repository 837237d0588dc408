# shellcheck shell=bash
# A wheel is built, installed in a virtual environment, tested and removed.
export PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
python3 -m venv --system-site-packages --without-pip environment
python=environment/bin/python
$python -m pip wheel --no-build-isolation ./project
$python -m pip install squares-1.0-py3-none-any.whl
expect 385 environment/bin/squares 10
expect_status 1 $python -m pytest test_squares.py >report
contains report '1 failed, 2 passed' 'assert 4 == 5'
$python -m pip uninstall --yes squares
test ! -e environment/bin/squares
