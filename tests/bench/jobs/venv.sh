# shellcheck shell=sh
python3 -m venv environment
environment/bin/python -c 'import pip; print(pip.__file__.split("/")[2])'
