"""Scripts of guest calls, in the language of tests/fuzz/sentry/line.h. Descriptors start at 3."""
import textwrap


def script(*parts):
    """Joins texts, in which a semicolon also ends a line, and lists of them."""
    texts = (text for part in parts for text in ([part] if isinstance(part, str) else part))
    lines = (line.strip() for text in texts for line in textwrap.dedent(text).replace(";", "\n").splitlines())
    return "".join(line + "\n" for line in lines if line).encode()


def in_groups(items, size):
    items = list(items)
    return [items[start:start + size] for start in range(0, len(items), size)]


def inet(port, address="b127 b0 b0 b1"):
    return f"{{ h2 b{port >> 8} b{port & 255} {address} z8 }} 16"


def inet6(port, address="z15 b1"):
    return f"{{ h10 b{port >> 8} b{port & 255} i0 {address} i0 }} 28"


def message(name="0 0", control="0 0"):
    return f"{{ {name} {{ @0 10 @100 200 }} 2 {control} 0 }}"


RECEIVED = message("@400 128", "@600 256")
CURRENT = -100

NAMES = script(f"""
    mkdir "d 0755; mkdir "d/e 01777; creat "d/a 04755; symlink "d/e "l; link "d/a "l/b; mknod "p 010666 0
    stat "l/../a @0; lstat "l @0; readlink "l @0 64; access "l/b 7; statx {CURRENT} "l 0x100 0xfff @0
    open "d 0x10000; getdents64 4 @0 64; getdents 4 @0 512; lseek 4 0 0; fchdir 4; getcwd @0 99
    2: rename "e "../x &2; 3: rename "../d "../x/y &2; renameat2 4 "a {CURRENT} "/p 2; linkat 3 " 4 "n 0x1000
    openat2 4 "../l/b {{ 2 0 8 }} 24; openat 4 ". 0x410002 0600; unlinkat 4 "n 0; rmdir "/x; unlink "/l
    chroot ".; chdir "..; faccessat2 4 "a 2 0x200; newfstatat 4 " @0 0x1000; statfs ". @0; sync""")
CONTENTS = script("""
    open "f 0x42 0666; write 3 @0 5000; pwrite64 3 @0 100 70000; lseek 3 0 4; lseek 3 9000 3; pread64 3 @0 9000 10
    writev 3 { @0 10 @50 4096 } 2; preadv2 3 { @0 10 @50 4096 } 2 -1 0 0; pwritev2 3 { @0 9 } 1 5 0 16
    fallocate 3 3 100 5000; fallocate 3 0 0 90000; ftruncate 3 3000; truncate "f 20000; fsync 3; fstat 3 @0
    open "g 0x442 0600; sendfile 4 3 { 0 } 100; open "h 0x42 0600; copy_file_range 3 { 5 } 5 { 9 } 9000 0
    mmap 0 8192 3 1 3 0; read 0 $100 10; msync $0 4096 4; 2: ftruncate 3 0 &1; write 5 $0 8192; munmap $0 8192
    fadvise64 3 0 0 1; readahead 3 0 9; sync_file_range 3 0 9 2; fdatasync 3; syncfs 3; close_range 3 9 0""")
ATTRIBUTES = script(f"""
    open "f 0x42 0666; fchmod 3 02755; fchown 3 5 6; chmod "f 0; lchown "f -1 0; utimensat 3 0 {{ 1 2 3 4 }} 0
    utimes "f {{ 1 2 3 4 }}; utime "f 0; futimesat {CURRENT} "f 0; fchmodat2 {CURRENT} "f 0666 0x100
    setxattr "f "user.a @0 20 0; fsetxattr 3 "trusted.b @0 9 1; listxattr "f @0 99; getxattr "f "user.a @0 99
    fremovexattr 3 "user.a; flock 3 2; open "f 2; 2: flock 4 1; flock 3 8; fcntl 3 6 {{ h1 h0 i0 0 100 0 }}
    2: fcntl 4 37 {{ h0 h0 i0 200 10 0 }}; 2: fcntl 4 38 {{ h1 h0 i0 50 10 0 }}; fcntl 3 36 {{ h1 h0 i0 0 0 0 }}
    open "/proc/locks 0; read 5 @0 999; fcntl 3 6 {{ h2 h0 i0 40 30 0 }}; close 4; fcntl 3 1024 1; 3: open "f 0
    wait 50000000000; fcntl 3 1025; close 3""")
WATCHES = script("""
    inotify_init1 0x800; mkdir "w 0777; inotify_add_watch 3 "w 0xfff; open "w 0; fcntl 4 1026 0x8000003f
    creat "w/a 0666; inotify_add_watch 3 "w/a 0x80000fff; write 5 @0 5; rename "w/a "w/b; ioctl 3 0x541b @0
    read 3 @0 999; open "/proc/self/fdinfo/3 0; read 6 @0 999; unlink "w/b; close 5; inotify_rm_watch 3 1; rmdir "w""")
DELETED = script("""
    mkdir "a 0777; mkdir "a/b 0777; open "a/b/f 0x42 0666; link "a/b/f "g; mknod "a/p 010666 0; open "a/p 2
    symlink "g "a/l; open "a/l 0x220000; open "a 0; getdents64 6 @0 60; write 3 @0 9; write 4 @0 9; 2: chdir "a/b
    unlink "a/b/f; unlink "a/p; unlink "a/l; rmdir "a/b; unlink "g; rmdir "a; readlinkat 5 " @0 9; 2: chdir "..""")
FILES = [NAMES, CONTENTS, ATTRIBUTES, WATCHES, DELETED]

STREAMS = [
    script("""
        pipe2 @0 0; pipe2 @0 0x4000; 2: read 3 @0 100; write 4 @0 9000; tee 3 6 100 0; splice 3 0 6 0 5000 0
        vmsplice 4 { @0 100 @9000 5000 } 2 0; fcntl 4 1031 16384; fcntl 3 1032; 2: write 4 @0 70000; creat "f 0666
        splice 3 0 7 { 4 } 9999 0; ioctl 3 0x541b @0; fcntl 3 8 3; fcntl 3 10 34; fcntl 3 4 0x2800; readv 5 { @0 9 } 1
        fcntl 3 15 { i0 i2 }; fcntl 3 16 @0; write 6 @0 1; close 3; mknod "p 010666 0; 3: open "p 0; open "p 1
        open "/proc/self/fd/5 2; dup 5; dup3 5 20 0x80000; fcntl 5 0 30"""),
    script("""
        epoll_create1 0; epoll_create 1; eventfd2 0 1; timerfd_create 1 0; signalfd4 -1 { 0x200 } 8 0; pipe @0
        epoll_ctl 3 1 4 { i1 4 }; epoll_ctl 4 1 5 { i0x80000005 5 }; epoll_ctl 4 1 6 { i0x40000001 6 }
        epoll_ctl 3 1 7 { i1 7 }; epoll_ctl 3 1 8 { i0x10000001 8 }; epoll_ctl 4 1 3 { i1 3 }; epoll_ctl 3 1 0 { i1 0 }
        2: epoll_wait 3 @0 8 -1; write 5 { 2 } 8; timerfd_settime 6 0 { 0 900 0 500 } @0; wait 5000; read 6 @0 8
        rt_sigprocmask 0 { 0x200 } 0 8; tkill 1 10; epoll_pwait2 4 @0 1 { 1 0 } { 0 } 8; read 7 @0 256; read 5 @0 8
        epoll_ctl 4 3 6 { i1 6 }; open "/proc/self/fdinfo/4 0; read 10 @0 999; timerfd_gettime 6 @0
        2: ppoll { i8 h1 h0 i7 h1 h0 } 2 { 1 0 } { 0 } 8; 3: select 10 { 0x100 } 0 { 8 } { 1 0 }; close 9
        pselect6 9 { 0x1f8 } { 0x20 } 0 { 0 9 } { { 0 } 8 }; poll { i3 h1 h0 } 1 5; epoll_ctl 3 2 4 0; close 5"""),
    script("""
        io_setup 4 @0; eventfd 0; open "f 0x42 0666; pipe @64
        io_submit *0 2 { { 1 0 h1 h0 i4 @99 50 0 0 i1 i3 } { 2 0 h7 h0 i4 { @99 9 } 1 0 0 0 } }
        io_submit *0 1 { { 3 0 h5 h0 i5 1 0 0 0 0 } }; io_getevents *0 1 4 @200 0; 2: write 6 @0 1
        io_pgetevents *0 3 4 @200 { 0 9 } { { 0 } 8 } &9; wait 99; io_cancel *0 @0 @200; io_destroy *0"""),
    script("""
        read 0 @0 5; ioctl 0 0x541b @0; write 1 @0 100; write 0 @0 9; pread64 2 @0 99 0; lseek 2 5 0; write 2 @0 9
        fstat 1 @0; sendfile 1 2 0 50; splice 0 0 1 0 9 0; mmap 0 4096 1 2 2 0; ftruncate 2 9; fsync 2
        ioctl 0 0x5401 @0
        2: poll { i0 h1 h0 i1 h4 h0 } 2 -1; 3: read 0 @0 99; open "/dev/stdout 1; open "/dev/zero 2; read 4 @0 9
        mmap 0 4096 3 1 4 0; open "/dev/urandom 2; read 5 @0 300; ioctl 5 0x80045200 @0; open "/dev/full 1
        write 6 @0 1"""),
]

TERMINAL = 'open "/dev/ptmx 2; ioctl 3 0x40045431 { i0 }; open "/dev/pts/0 2'
TERMINALS = [
    script(TERMINAL, r"""
        ioctl 4 0x5401 @0; write 3 "ab\7fc\09d\20e\17f\12\16\03\15g\0d 16; read 4 @200 9; write 4 "a\09b\0a\0d\08 6
        read 3 @200 99; write 3 "\13x\11\04\03\1a\1c 7; ioctl 4 0x5402 { i0x4000 i0x1807 i0xbf i0x8a31 b0 z5 b2 b3 z12 }
        2: read 4 @200 9; write 3 "xy 2; wait 900000000; ioctl 3 0x5420 { i1 }; ioctl 4 0x540b 2; read 3 @200 9
        2: write 4 @0 70000; ioctl 4 0x5404 @0; write 3 @9000 5000; poll { i3 h7 h0 i4 h7 h0 } 2 0; close 3
        read 4 @0 1"""),
    script(TERMINAL, r"""
        fork; 4: setpgid 0 0; 4: read 4 @0 1; wait4 4 @0 2 0; ioctl 4 0x5410 { i4 }; kill 4 18; write 3 "\1a 1
        ioctl 3 0x5414 { h9 h9 i0 }; ioctl 3 0x40045436 2; 2: ioctl 4 0x540e 1; 2: open "/dev/tty 2; ioctl 3 0x5441 2
        2: ioctl 4 0x5422; open "/dev/pts 0; getdents64 7 @0 999; 2: exit 0; getsid 4; getpgid 4; 4: setsid"""),
    *(script(TERMINAL, (f"ioctl {3 + request % 2} {request:#x} @0" for request in requests))
      for requests in in_groups([*range(0x5401, 0x542a), 0x802c542a, 0x402c542b, 0x80045430, 0x80045432, 0x5450], 24)),
]
CONSOLE = [script("""
    open "/dev/tty 2; open "/dev/pts/0 2; read 3 @0 3; ioctl 3 0x540a 0; 2: write 4 @0 99; fork; 4: setpgid 0 0
    ioctl 3 0x5410 { i4 }; ioctl 3 0x5414 { h9 h9 i0 }; open "/dev/ptmx 2; ioctl 3 0x540a 1; 4: read 3 @0 99""")]

SOCKET_OPTIONS = [(1, range(1, 72)), (6, range(1, 38)), (0, range(1, 52)), (41, range(1, 78))]
TRANSFERS = f"""
    sendto 4 @0 3000 0 0 0; sendto 4 @0 1 1 0 0; ioctl 5 0x8905 @0; recvfrom 5 @0 9 2 @400 {{ i99 }}
    recvmsg 5 {RECEIVED} 0x40; recvfrom 5 @0 1 0x41 0 0; 2: recvfrom 5 @0 9000 0x100 0 0; 3: write 4 @0 90000
    getsockname 4 @0 {{ i99 }}; getpeername 5 @0 {{ i99 }}; poll {{ i4 h-1 h0 i3 h1 h0 }} 2 0; shutdown 4 1
    setsockopt 5 1 13 {{ i1 i0 }} 8; close 5; write 4 @0 1; getsockopt 4 1 4 @0 {{ i4 }}"""
RIGHTS = "{ 24 i1 i1 i3 i4 28 i1 i2 i1 i0 i0 i0 } 56"
ALLOW_PING = r'open "/proc/sys/net/ipv4/ping_group_range 1; write 3 "0\209 3; close 3'
SOCKETS = [
    script(f"socket 2 1 0; bind 3 {inet(80)}; listen 3 1; socket 2 1 0; connect 4 {inet(80)}",
           "accept4 3 @0 { i16 } 0; getsockopt 4 6 11 @0 { i200 }", TRANSFERS),
    script(f"socket 10 1 0; setsockopt 3 1 15 {{ i1 }} 4; bind 3 {inet6(80, 'z16')}; listen 3 0; socket 10 0x801 0",
           f"2: accept 3 0 0; connect 4 {inet6(80)}; socket 2 1 0; connect 6 {inet(80)}; socket 2 1 0",
           f"3: connect 7 {inet(80)}; connect 4 {{ h0 z30 }} 28; shutdown 3 2; sendfile 5 2 0 99; close 3"),
    script("socket 1 1 0; bind 3 { h1 's b0 } 4; listen 3 1; socket 1 1 0; connect 4 { h1 's b0 } 4",
           "accept 3 @0 { i99 }; getsockopt 4 1 17 @0 { i12 }", TRANSFERS),
    *(script(f"""
        socketpair 1 {kind} 0 @0; setsockopt 4 1 16 {{ i1 }} 4; sendmsg 3 {message(control=RIGHTS)} 0
        sendmsg 4 {message(control=RIGHTS)} 0; recvmsg 4 {RECEIVED} 2; bind 3 {{ h1 b0 'a }} 4; bind 4 {{ h1 }} 2
        sendmmsg 3 {{ 0 0 {{ @0 5 }} 1 0 0 0 0 0 0 {{ @0 5 }} 1 0 0 0 0 }} 2 0; setsockopt 4 1 42 {{ i2 }} 4
        recvmmsg 4 {{ 0 0 {{ @0 5 }} 1 @99 20 0 0 0 0 {{ @0 5 }} 1 0 0 0 0 }} 2 0x10000 {{ 1 0 }}; socket 1 {kind} 0
        sendto 8 @0 5 0 {{ h1 b0 'a }} 4; connect 3 {{ h1 b0 'a }} 4; close_range 3 9 0""") for kind in (1, 2, 5)),
    script(ALLOW_PING, f"""
        socket 2 2 0; bind 3 {inet(53, 'i0')}; socket 10 2 0; setsockopt 3 0 8 {{ i1 }} 4; setsockopt 4 41 25 {{ i1 }} 4
        setsockopt 3 1 29 {{ i1 }} 4; sendto 3 @0 99 0x8000 {inet(53)}; write 3 @0 9; recvmsg 3 {RECEIVED} 0x20
        sendmsg 3 {message(inet(53), '{ 28 i0 i8 i1 i0 i0 i0 20 i0 i2 i9 i0 } 56')} 0; connect 4 {inet6(9)}
        write 4 @0 5
        recvmsg 4 {RECEIVED} 0x2040; setsockopt 3 0 35 {{ b224 b0 b0 b9 i0 i1 }} 12; ioctl 3 0x541b @0
        sendto 3 @0 9 0 {inet(53, 'b224 b0 b0 b9')}; connect 4 {{ h0 }} 2; socket 2 2 1; socket 10 3 58
        sendto 5 {{ b8 z15 }} 16 0 {inet(0)}; sendto 6 {{ b128 z15 }} 16 0 {inet6(0)}; recvmsg 5 {RECEIVED} 0x40"""),
    script("socket 16 3 0; bind 3 { h16 h0 i0 i1 } 12; setsockopt 3 270 1 { i1 } 4",
           (f"write 3 {{ i{length} h{kind} h{flags} i1 i0 {body} }} {length}; recvmsg 3 {RECEIVED} 0x40"
            for kind, flags, body, length in [
                (18, 0x301, "z16", 32), (22, 0x301, "z8", 24), (26, 0x301, "z12", 28), (18, 5, "z16 h7 h3 'lo h0", 40),
                (26, 1, "b2 b32 z10 h8 h1 b127 b0 b0 b1", 36), (30, 0x301, "z12", 28), (16, 5, "i0 i1 i1 i1", 32)]),
           "socket 2 1 0; listen 4 1; socket 16 2 4; write 5 { i72 h20 h0x301 0 b2 b6 h0 i-1 z48 } 72",
           "write 5 { i40 h20 h0x301 0 b1 b0 h0 i-1 i0 i-1 z8 } 40; read 5 @0 9000; ioctl 4 0x8912 { 400 @0 }",
           (f"ioctl 4 {request:#x} {{ 'lo z38 }}" for request in (0x8910, 0x8913, 0x8915, 0x8921, 0x8927, 0x8933))),
    *(script(f"socket {10 if level == 41 else 2} {1 if level == 6 else 2} 0",
             (f"setsockopt 3 {level} {name} {{ i1 z28 }} {4 if name % 5 else 32}"
              f"; getsockopt 3 {level} {name} @0 {{ i32 }}"
              for name in names)) for level, all_names in SOCKET_OPTIONS for names in in_groups(all_names, 26)),
]

THREAD = "clone 0x3d0f00 @60000 @8 @8 0"
HANDLER = "{ 0x400000 0x1c000004 0x400010 0 } 0 8"
TASKS = [
    script(f"""
        sigaltstack {{ @30000 0 20000 }} @0; rt_sigaction 10 {HANDLER}; rt_sigaction 11 {HANDLER}; {THREAD}
        rt_sigaction 34 {HANDLER}; nanosleep {{ 9 0 }} @0; 2: kill 1 10; read 0 %200 8; rt_sigreturn; restart_syscall
        fault 11 1 0x1234 14; rt_sigreturn; rt_sigprocmask 2 {{ -1 }} @0 8; rt_sigqueueinfo 1 34 {{ i34 i0 i-1 z116 }}
        rt_tgsigqueueinfo 1 4 34 {{ i34 i0 i-1 z116 }}; rt_sigpending @0 8; rt_sigtimedwait {{ -1 }} @0 {{ 1 0 }} 8
        rt_sigsuspend {{ 0 }} 8; 2: tgkill 1 1 10; 3: pause; 2: kill 3 19; 2: kill -1 18; foreign 1; unknown"""),
    script(f"""
        fork; 4: {THREAD}; 5: vfork; 6: execve "/program {{ "a "b 0 }} {{ "C=d 0 }}; 4: prctl 36 1; 6: prctl 1 15
        clone3 {{ 0x1000 @0 0 0 17 0 0 0 }} 64; pidfd_getfd 3 0 0; 2: poll {{ i3 h1 h0 }} 1 -1; pidfd_open 4 0
        pidfd_send_signal 3 15 0 0; waitid 3 3 @0 4 @200; 5: execveat {CURRENT} "program 0 0 0 &5; 4: exit_group 1
        wait4 -1 @0 0 @200; kcmp 1 2 0 0 1; process_vm_readv 2 {{ @0 9 }} 1 {{ @0 4 0 5 }} 2 0; unshare 0x600
        3: prlimit64 0 4 {{ 99999 99999 }} @0; 3: fault 11 1 0 14; 2: lost; getrusage -1 @0; times @0; exit 0"""),
    script("""
        fork; 4: ptrace 0; 4: kill 4 19; wait4 4 @0 0 0; ptrace 0x4200 4 0 0x1000ff; ptrace 12 4 0 @0; ptrace 13 4 0 @0
        ptrace 14 4 0 @0; ptrace 15 4 0 @0; ptrace 0x4204 4 0x202 { @0 4096 }; ptrace 0x4205 4 0x202 { @0 576 }
        ptrace 3 4 128 @0; ptrace 6 4 80 5; ptrace 1 4 0x400000 @0; ptrace 4 4 0x400000 7; ptrace 0x4202 4 0 @0
        ptrace 0x4203 4 0 @0; ptrace 0x4209 4 { 0 i0 i2 } @0; ptrace 24 4 0 0; 4: fork; ptrace 0x420e 4 88 @0
        ptrace 9 4 0 0; ptrace 0x4201 4 0 @0; ptrace 7 4 0 10; ptrace 0x4206 2 0 0x5e; ptrace 0x4207 2; ptrace 0x4208 2
        ptrace 16 3; waitid 0 0 @0 0x40000007 0; ptrace 31 3 0 0; ptrace 0x420a 2 8 @0; ptrace 17 2 0 0; ptrace 8 5"""),
    script(f"""
        {THREAD}; {THREAD}; 4: futex @16 128 0 0; 5: futex @16 137 0 {{ 9 0 }} 0 3; futex @16 132 0 1 @20 0
        futex @20 133 1 1 @16 0x10001000; futex @16 138 9 0 0 1; 4: futex @24 6 0 0; 5: futex @24 6 0 0; futex @24 8
        4: futex @24 7; 4: futex @28 139 0 0 @32; futex @28 140 1 1 @32 0; futex_waitv {{ 0 @36 i2 i0 }} 1 0 {{ 2 0 }} 1
        5: set_robust_list {{ @40 -16 @40 }} 24; 5: get_robust_list 0 @99 @200; 5: exit 0; 4: futex_wake @36 1 1 2
        4: futex_wait @36 0 1 130 0 0; futex_requeue {{ 0 @36 i130 i0 0 @44 i130 i0 }} 0 0 1; 4: set_tid_address @8"""),
    script(f"""
        rt_sigaction 14 {HANDLER}; timer_create 1 {{ 0 i14 i0 z48 }} @0; timer_create 2 0 @0; alarm 1
        timer_settime 0 0 {{ 0 1000 0 1000 }} @0; timer_settime 1 1 {{ 0 0 1 0 }} 0; wait 9000; timer_getoverrun 0
        setitimer 2 {{ 0 9 0 9 }} @0; getitimer 0 @0; timer_gettime 0 @0; 2: clock_nanosleep 0 1 {{ 1700000009 0 }} 0
        timer_delete 0; setrlimit 0 {{ 1 2 }}; clock_gettime -6 @0; clock_getres 3 @0; gettimeofday @0 @99; time @0
        adjtimex @900; clock_settime 0 @0; wait 20000000000; sysinfo @0; uname @0; sethostname "h 1
        getrandom @0 9 0"""),
    script("""
        trace; setgroups 2 { i5 i4 }; getgroups 9 @0; prctl 8 1; capget { i0x20080522 i0 } @0; prctl 24 5; prctl 28 16
        capset { i0x20080522 i0 } { i255 i255 i1 z12 }; prctl 47 2 0; setresgid 1 2 3; setfsuid 7; setreuid 5 6
        getresuid @0 @4 @8; setpriority 0 0 5; getpriority 2 0; sched_setscheduler 0 3 { i0 }; sched_getattr 0 @0 56 0
        sched_setattr 0 @0 0; sched_setaffinity 2 8 { 1 }; ioprio_set 1 0 0x4004; personality 0x40000; prctl 15 "n
        arch_prctl 0x1002 @0; arch_prctl 0x1001 @0; prctl 38 1; open "/nothing 0x42 0; execve "/program { "a 0 } 0
        seccomp 1 1 { 5 { h0x20 h0 i0 h0x54 h0 i255 h0x15 b0 b1 i39 h6 h0 i0x30001 h6 h0 i0x7fff0000 } }; getpid
        2: prctl 22 1; 2: getppid"""),
]

MEMORY = [
    script("""
        mmap 0 40960 3 0x22 -1 0; mprotect $4096 8192 1; munmap $16384 4096; madvise $0 8192 4; madvise $0 4096 10
        madvise $8192 4096 18; mlock $0 8192; mlock2 $20480 4096 1; mincore $0 8192 @0; mremap $20480 8192 65536 1
        mremap $0 8192 4096 3 0x10000000; mmap 0x20000000 8192 3 0x131 -1 0; mmap 0x30000000 4096 3 0x100122 -1 0
        fault 11 1 0x2ffffff0 14; brk 0; brk $20000; brk $-9000; fork; mlockall 3; munlockall; membarrier 16 0 0
        membarrier 8 0 0; open "/proc/self/smaps 0; read 3 @0 9000; open "/proc/self/mem 2
        pwrite64 4 @0 9 0x400000"""),
    script("""
        memfd_create "m 2; ftruncate 3 9000; mmap 0 16384 3 1 3 0; fcntl 3 1033 8; fork; 4: futex $0 0 0 0; futex $0 1 1
        madvise $0 4096 9; mremap $0 0 4096 1; fcntl 3 1033 0x16; fcntl 3 1034; mprotect $0 4096 7
        pwrite64 3 "#!/program 10 0
        execveat 3 " 0 0 0x1000"""),
]

SEND = "{ 5 'hello } 5"
IPC = [
    script(f"""
        shmget 7 9000 01666; shmat 0 0 0; shmat 0 0x10000000 070000; fork; shmctl 0 2 @0; shmctl 0 1 @0; shmctl 0 14 @0
        shmctl 0 11 0; shmdt $0; msgget 7 01666; 2: msgrcv 0 @0 9 -7 0; msgsnd 0 {SEND} 0; msgsnd 0 {SEND} 0
        msgrcv 0 @0 2 3 030000; msgctl 0 2 @0; msgctl 0 1 @0; msgctl 0 12 @0; semget 7 3 01666
        semctl 0 0 17 {{ h1 h0 h2 }}
        semop 0 {{ h0 h-1 h0x1000 h1 h0 h0 }} 2; 2: semtimedop 0 {{ h1 h-1 h0x1000 }} 1 {{ 1 0 }}; semctl 0 1 14
        semctl 0 1 16 4; semctl 0 0 13 @0; semctl 0 0 2 @0; open "/proc/sysvipc/sem 0; read 3 @0 999; 2: exit 0
        3: msgrcv 0 @0 9 1 0; msgctl 0 0 0; semctl 0 0 0; shmctl 0 0 0"""),
    script("""
        mq_open "q 0x42 0666 { 0 2 64 0 z32 }; mq_notify 3 { 0 i10 i0 z48 }; mq_timedsend 3 @0 9 1 0; read 3 @0 99
        mq_timedsend 3 @0 9 5 0; 2: mq_timedsend 3 @0 9 5 { 1700000009 0 }; mq_timedreceive 3 @0 64 @99 0
        mq_getsetattr 3 { 0x800 z56 } @0; socket 16 3 0; mq_notify 3 { @0 i4 i2 z48 }; open "/dev/mqueue 0
        getdents64 5 @0 999; creat "/dev/mqueue/r 0666; mq_unlink "q; close 3"""),
]

OWN_FILES = """stat status cmdline maps auxv cgroup comm environ fdinfo/0 limits mountinfo mounts oom_score_adj
    smaps_rollup statm wchan task/2/children task/2/stat timerslack_ns ns/pid exe cwd fd/2 root/program task fd fdinfo
    ."""
SYSTEM_FILES = """. cpuinfo loadavg meminfo stat uptime vmstat config.gz sysvipc/shm sysvipc/msg net/tcp net/udp6
    net/unix net/dev net/route net/sockstat net/netlink net/if_inet6 sys/kernel/hostname sys/kernel/pid_max
    sys/kernel/sem
    sys/kernel/random/uuid sys/fs/pipe-max-size sys/fs/mqueue/msg_max sys/net/core/somaxconn sys/net/ipv4/tcp_rmem
    sys/net/ipv4/ip_local_port_range sys/net/core/wmem_default ../sys/class/net ../sys/class/net/lo/mtu
    ../sys/devices/system/cpu ../sys/devices/system/cpu/cpu0/cache/index0/size"""
SYNTHETIC_PATHS = [f"2/{name}" for name in OWN_FILES.split()] + SYSTEM_FILES.split()
SYNTHETIC = [
    script("socket 1 1 0; socket 2 1 0; listen 4 1",
           (f'readlink "/proc/{path} @0 99; open "/proc/{path} {2 if "sys/" in path[:4] or "adj" in path else 0}'
            '; read 5 @0 999; getdents64 5 @0 999; pwrite64 5 "900 3 0; close 5' for path in paths))
    for paths in in_groups(SYNTHETIC_PATHS, 6)]
SYNTHETIC.append(script("""
    fork; open "/proc/4/task/4 0; openat 3 "status 0; read 4 @0 9; openat 3 "mem 2; openat 3 "fd/1 0x220000
    open "/proc/4/ns/net 0; open "/proc/4/fd/1 0x200000; 2: chdir "/proc/4/fd; 4: exit 0; wait4 4 0 0 0; read 4 @0 9
    mq_open "q 0x42 0666 0; open "/dev/mqueue/q 0x200000; mq_unlink "q; fstat 10 @0"""))

KERNEL = FILES + STREAMS + TERMINALS + SOCKETS + TASKS + MEMORY + IPC + SYNTHETIC


def interrupted(text, verb, period=1):
    """The script with that directive after every so many lines."""
    return b"".join(b"".join(lines) + verb + b"\n" for lines in in_groups(text.splitlines(True), period))


def event(watch, mask, name=""):
    return f"tell {{ i{watch} i{mask:#x} i1 i{4 * len(name)} '{name} z3 }} {16 + 4 * len(name)}"


BROWSING = """open "d 0; getdents64 3 @0 999; open "d/a 0; open "d/b 0; open "d/c 0; open "d/h 0; stat "l/../g @0
    read 4 @0 9; open "p 2; getxattr "f "user.a @0 99; chdir "d/e; getcwd @0 99; stat "../../x @0; statfs ". @0"""
GOFER = [
    *(f'chdir "/{place}\n'.encode() + text for place in ("root", "volume", "overlay") for text in FILES),
    script('chdir "/overlay', BROWSING, 'rename "../a "z; chmod "../g 0600; unlink "../b',
           'rename "/overlay/d "/overlay/y'),
    script('chdir "/root; inotify_init; inotify_add_watch 3 "d 0xfff; inotify_add_watch 3 "f 0xfff; dup2 3 20; close 3',
           BROWSING, event(2, 0x200, "a"), event(2, 0x40, "e"), event(1, 0x80, "e"), event(2, 4, "b"), event(3, 2),
           'stat "/root/d/b @0; read 20 @0 999', event(2, 0x8000), event(-1, 0x4000), 'execve "/root/f 0 0'),
    *(script('chdir "/volume', f"lie {spared} {offset} {{ {content} }} {length}", BROWSING, 'rename ". "/volume/y')
      for spared, offset, content, length in [
          (1, 15, "1", 8), (4, 23, "i040755", 4), (2, 16, "i9", 4), (3, 9, "0", 0), (1, 4, "b7 h0 i2", 7)]),
]

FAR, FAR6 = "b10 b0 b0 b9", "b0xfd z14 b9"


def notice(kind, socket, rest="z84", descriptor=0):
    return f"tell {{ 0 {socket} 0x8000000000000009 h{kind} b2 b6 {rest} z20 }} 132 {descriptor}"


UPLINK = [
    script(f"socket 2 1 0; bind 3 {inet(80, 'i0')}; listen 3 2; socket 2 1 0; setsockopt 4 6 1 {{ i1 }} 4",
           f"connect 4 {inet(80, FAR)}; accept 3 @0 {{ i16 }}; getsockopt 4 6 11 @0 {{ i200 }}; sendfile 4 2 0 99",
           notice(130, 2, descriptor=1), notice(129, 5, "i111 z80"), TRANSFERS),
    script(f"socket 10 0x801 0; lie 2 28 {{ i111 }} 4; connect 3 {inet6(80, FAR6)}; connect 3 {inet6(80, FAR6)}",
           "pipe @0; splice 3 0 5 0 99 0; splice 4 0 3 0 99 0; ioctl 3 0x541b @0; setsockopt 3 1 9 { i1 } 4",
           "shutdown 3 2"),
    script(ALLOW_PING,
           f"socket 2 2 0; setsockopt 3 0 11 {{ i1 }} 4; setsockopt 3 0 8 {{ i1 }} 4; sendto 3 @0 99 0 {inet(53, FAR)}",
           f"recvmsg 3 {RECEIVED} 0x40; connect 3 {inet(53, FAR)}; write 3 @0 9",
           (notice(kind, socket, "i111 z48 i0x30302 z28") for kind in (131, 132) for socket in (2, 3)),
           f"recvmsg 3 {RECEIVED} 0x2040; setsockopt 3 0 35 {{ b224 b0 b0 b9 i0 i2 }} 12; socket 2 2 1",
           f"sendto 4 {{ b8 z15 }} 16 0 {inet(0, FAR)}; recvmsg 4 {RECEIVED} 0x40"),
    *(script(f"lie 0 {offset} {{ i{value} }} 4; socket 16 3 0",
             (f"write 3 {{ i32 h{kind} h0x301 0 z16 }} 32; read 3 @0 9000" for kind in (18, 22, 26)), notice(133, 0),
             (f'open "{path} 0; read 4 @0 999; close 4' for path in (
                 "/proc/net/route", "/proc/net/ipv6_route", "/proc/net/dev", "/sys/class/net/eth0/operstate")),
             "socket 2 2 0; ioctl 4 0x8912 { 400 @0 }; ioctl 4 0x891b { 'eth0 z36 }")
      for offset, value in [(112, 1), (240, 24), (336, 8)]),
]

# By the byte that chooses their surroundings.
SURROUNDED = [KERNEL, GOFER, UPLINK, CONSOLE]
