# What the benchmarks run inside a container.
bench_programs = []
foreach name : ['operations', 'scale']
  bench_programs += executable(name, name + '.c', include_directories: root,
    c_args: compat_arguments, link_args: '-static', pie: false, dependencies: threads,
    build_by_default: not instrumented, override_options: ['b_lto=false', 'b_sanitize=none'])
endforeach
alias_target('bench-programs', bench_programs)
