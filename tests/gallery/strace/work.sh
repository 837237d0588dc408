# shellcheck shell=bash
# Children, threads and signals are followed, calls are decoded, and a fault is injected.
echo 'a secret' >file
expect 'A SECRET' strace -f -y -o trace sh -c 'trap : USR1; cat file missing | tr a-z A-Z; kill -USR1 $$'
contains trace 'execve\("/usr/bin/cat", \["cat", "file", "missing"\]' 'execve\("/usr/bin/tr"' \
    '= 3</work/file>' 'ENOENT \(No such file' '"A SECRET\\n"' '--- SIGUSR1 \{si_signo=SIGUSR1, si_code=SI_USER' \
    '--- SIGCHLD .*si_status=1' '\+\+\+ exited with 1 \+\+\+'
expect 3 grep -c 'exited with' trace

seq 300000 >numbers
strace -f --seccomp-bpf -e trace=clone,clone3,exit -o trace sort -rn --parallel=2 -o sorted numbers
contains trace CLONE_THREAD 'exit\(0'
expect 300000 head -n 1 sorted

expect_status 1 strace -o trace -e inject=unlinkat:error=EROFS rm file 2>message
contains message 'Read-only file system'
test -e file

sleep 1000 &
sleeper=$!
strace -o attached -p $sleeper &
eventually contains attached 'restart_syscall|nanosleep'
kill $sleeper
wait $!
contains attached 'killed by SIGTERM'
