# Each fuzzer is NAME.c, with the further sources and the dependencies given here.
fuzzers = {}

# The command's objects. Its main is never taken from the archive, as libFuzzer's comes first.
command_parts = declare_dependency(dependencies: [sentry, gofer, cjson, seccomp],
  link_with: static_library('command', objects: runtime.extract_all_objects(recursive: false),
    build_by_default: false))
foreach name : ['config', 'control', 'image_folder', 'policy', 'review', 'state']
  fuzzers += {name: {'dependencies': command_parts}}
endforeach
foreach name : ['dns', 'http', 'tls_hello']
  fuzzers += {name: {'sources': 'example.c', 'dependencies': proxy_parts}}
endforeach
fuzzers += {'network_gofer': {'sources': 'example.c', 'dependencies': gofer}}
fuzzers += {'file_gofer': {'dependencies': gofer}}

subdir('sentry')

fuzz_support = static_library('fuzz', 'fuzz.c', dependencies: platform, build_by_default: false)
fuzz_programs = []
foreach name, parts : fuzzers
  fuzz_programs += executable('fuzz-' + name, name + '.c', parts.get('sources', []),
    dependencies: parts['dependencies'], link_whole: fuzz_support,
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
alias_target('fuzzers', fuzz_programs)
