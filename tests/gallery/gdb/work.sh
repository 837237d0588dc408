# shellcheck shell=bash
# A breakpoint on a thread, a backtrace, a call into the program, a watchpoint and a core file.
gcc -g -pthread sums.c -o sums
gdb -batch -x commands ./sums >session 2>&1 || { cat session; false; }
contains session 'Thread 2 .* hit Breakpoint 1, add \(number=5\)' '^#1 .* in add_all' '^.1 = 10$' \
    'Value returned is .2 = 15$' '^.3 = 1015$' '^New value = 1021$' '^total 1055$' 'exited normally'
gdb -batch -ex 'print total' ./sums core >session
contains session '^.1 = 1021$'
