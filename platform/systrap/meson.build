# The stub and the vDSO run inside guests, so they take none of the project's usual flags.
freestanding = compiler.cmd_array() + [
  '-std=gnu11', '-O2', '-D_GNU_SOURCE', '-I' + meson.project_source_root(),
  '-Wall', '-Wextra', '-Wshadow', '-Wvla', '-Werror',
  '-ffreestanding', '-nostdlib', '-fPIC', '-mgeneral-regs-only', '-fno-stack-protector',
  '-fcf-protection=none', '-fno-jump-tables', '-Wl,--build-id=none', '-Wl,-z,max-page-size=4096']
shared_with_guests = files('bells.h', 'layout.h', 'mailbox.h', 'stub/stub.h',
  '../sched/source.h', '../sched/time_page.h', '../stubs/host_call.h')

stub = custom_target(
  input: ['stub/stub.lds', 'stub/entry.S', 'stub/read_ahead.c', 'stub/stub.c', 'stub/turns.c'],
  output: 'stub.elf',
  depend_files: shared_with_guests,
  command: freestanding + ['-static', '-fvisibility=hidden', '-Wl,-e,stub_boot', '-o', '@OUTPUT@',
    '-T', '@INPUT@'])

vdso = custom_target(
  input: ['vdso/vdso.lds', 'vdso/vdso.c'],
  output: 'vdso.elf',
  depend_files: shared_with_guests,
  command: freestanding + ['-shared', '-s', '-fasynchronous-unwind-tables', '-Wl,--eh-frame-hdr',
    '-Wl,-soname=linux-vdso.so.1', '-Wl,--hash-style=both', '-o', '@OUTPUT@', '-T', '@INPUT@'])

embed = executable('embed', 'embed.c', include_directories: root, dependencies: libelf)
platform_sources += custom_target(input: [stub, vdso], output: 'images.c', capture: true,
  command: [embed, '@INPUT@'])

platform_sources += files(
  'balance.c',
  'copies.c',
  'doorbell.c',
  'filter.c',
  'grants.c',
  'notifications.c',
  'poller.c',
  'strays.c',
  'stubs.c',
  'systrap.c',
  'thread.c',
  'zygote.c',
)
