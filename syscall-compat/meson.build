# Static and never instrumented, so that each runs in an empty root.
compat_names = [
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
endif
