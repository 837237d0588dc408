# shellcheck shell=sh
# The control: it makes almost no system calls.
python3 -c 'print(sum(number * number % 7 for number in range(21_000_000)))'
