# shellcheck shell=sh
# As a configure script does: compiles, links and runs one tiny program after another.
for number in $(seq 30); do
    printf '#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf("%%d\\n", %s); }\n' "$number" >probe.c
    cc -o probe probe.c
    ./probe
    rm probe probe.c
done | tail -n 1
