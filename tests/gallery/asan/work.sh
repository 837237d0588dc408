# shellcheck shell=bash
# ASan passes a sound run, and reports an overflow, a wild pointer and a leak at their lines.
gcc -g -fsanitize=address -pthread -no-pie faults.c -o faults
expect sound ./faults none
expect_status 1 ./faults overflow 2>report
contains report heap-buffer-overflow 'in make_mistake /work/faults.c:11'
expect_status 1 ./faults wild 2>report
contains report 'SEGV on unknown address 0x0*4 ' 'caused by a WRITE' 'in make_mistake /work/faults.c:13'
expect_status 1 ./faults leak 2>report
contains report 'Direct leak of 6 byte' 'in make_mistake /work/faults.c:9'
