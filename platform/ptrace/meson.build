ptrace_stub_allowlist = executable('ptrace-stub-allowlist', 'allowlist.c',
  dependencies: filter_compiler)
platform_sources += custom_target(output: 'ptrace_stub_filter.c', capture: true,
  command: [ptrace_stub_allowlist, 'ptrace_stub_filter'])

platform_sources += files('files.c', 'ptrace.c', 'threads.c', 'tracer.c', 'zygote.c')
