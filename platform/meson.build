platform_sources = files('nursery.c', 'platform.c')
subdir('base')
subdir('host')
subdir('sched')
subdir('stubs')
subdir('systrap')
subdir('ptrace')
subdir('fake')

platform = declare_dependency(
  link_with: static_library('platform', platform_sources, include_directories: root,
    c_args: hardening),
  include_directories: root,
  compile_args: hardening,
  link_args: counting,
  dependencies: threads)
