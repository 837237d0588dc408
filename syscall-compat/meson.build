# Static and never instrumented, so that each runs in an empty root.
compat_names = [
  'aio',
  'attributes',
  'bulk_transfers',
  'clone',
  'clocks',
  'core_memory',
  'devices',
  'elf_layouts',
  'epoll',
  'exec',
  'file_locks',
  'hot_calls',
  'futex',
  'futex_owner',
  'identity',
  'inotify',
  'job_control',
  'mapping_changes',
  'mapping_failures',
  'memfd',
  'memory',
  'memory_locks',
  'mqueue',
  'names',
  'open_close',
  'path_walk',
  'pipe',
  'poll',
  'proc_machine',
  'proc_process',
  'ptrace',
  'read_write',
  'residence',
  'seccomp',
  'shared_waits',
  'signal_frames',
  'signals',
  'socket_calls',
  'socket_control',
  'socket_interfaces',
  'socket_listings',
  'socket_tcp',
  'socket_udp',
  'socket_unix',
  'splice',
  'sysv_ipc',
  'sysv_listings',
  'task_attributes',
  'terminal_discipline',
  'terminal_jobs',
  'terminal_requests',
  'timers',
]

compat_arguments = ['-fno-sanitize=all', '-fno-lto', '-UINSTRUMENTED_BUILD']
compat_programs = []
if not instrumented
  compat_harness = static_library('harness', 'harness.c', include_directories: root,
    c_args: compat_arguments)
  foreach name : compat_names
    compat_programs += executable(name, name + '.c', include_directories: root,
      c_args: compat_arguments, link_with: compat_harness, link_args: '-static', pie: false,
      dependencies: threads, override_options: ['b_lto=false'])
  endforeach
  alias_target('compat-programs', compat_programs)
endif

support_table = executable('support_table', 'support_table.c', include_directories: root)
support_page = meson.project_source_root() / 'docs/syscalls.md'
run_target('syscall-table', command: ['sh', '-c', '"$0" > "$1"', support_table, support_page])
test('support_table', find_program('sh'),
  args: ['-c', '"$0" | diff -u "$1" -', support_table, support_page], suite: 'unit')
