# Guests of the end-to-end tests, built as the syscall-compat programs are.
executable('hog', 'hog.c', include_directories: root, c_args: compat_arguments,
  link_args: ['-static', '-fno-sanitize=all'], pie: false,
  override_options: ['b_lto=false', 'b_sanitize=none'])
foreach name : ['restored_calls', 'restored_memory', 'restored_tasks', 'restored_tracees']
  executable(name, name + '.c', '../../syscall-compat/harness.c',
    include_directories: root, c_args: compat_arguments, link_args: ['-static', '-fno-sanitize=all'],
    pie: false, override_options: ['b_lto=false', 'b_sanitize=none'])
endforeach

executable('keepsake', 'keepsake.c', include_directories: root,
  c_args: compat_arguments + ['-march=x86-64', '-ffreestanding', '-fno-stack-protector',
    '-fno-asynchronous-unwind-tables'],
  link_args: ['-static', '-nostdlib', '-s', '-Wl,-z,noseparate-code', '-fno-sanitize=all'], pie: false,
  override_options: ['b_lto=false', 'b_sanitize=none', 'optimization=s'])
