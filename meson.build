project('runsc-c', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'b_pie=true'])

compiler = meson.get_compiler('c')
root = include_directories('.')
instrumented = get_option('b_sanitize') != 'none'

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wformat=2', '-Wmissing-prototypes',
  '-Wstrict-prototypes', '-Wframe-larger-than=98304', language: 'c')
finds_races = get_option('b_sanitize') == 'thread'
if finds_races
  add_project_arguments('-DRACE_FINDING_BUILD', language: 'c')
endif
if instrumented
  add_project_arguments('-DINSTRUMENTED_BUILD', '-fno-sanitize-recover=all', language: 'c')
endif

# For the runtime itself; the stub and the vDSO are freestanding.
hardening = ['-fstack-protector-strong', '-fstack-clash-protection']
if compiler.get_id() == 'clang'
  hardening += compiler.get_supported_arguments(
    '-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang')
endif
hardening += '-ftrivial-auto-var-init=zero'
if not instrumented
  hardening += ['-fsanitize=bounds,signed-integer-overflow', '-fsanitize-undefined-trap-on-error']
  if get_option('optimization') != '0'
    hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
  endif
endif

add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')
# Its unwinder walks a crashed Sentry's stack; as a shared library it would slow every start.
add_project_link_arguments('-static-libgcc', language: 'c')
if compiler.get_id() == 'clang' and get_option('b_lto')
  hardening += ['-fsanitize=cfi-icall', '-fvisibility=hidden']
endif

# The fuzzers link the sanitizer build's objects, so those carry libFuzzer's counters.
has_fuzzers = instrumented and not finds_races and compiler.get_id() == 'clang'
if has_fuzzers
  hardening += '-fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp'
endif

# A jailed process cannot write its counts as it ends, so they are a mapping of their file (%c).
counting = []
if get_option('count_lines')
  counting = ['-fprofile-instr-generate=' + meson.project_build_root() / 'counts/%m%c.profraw']
  hardening += counting + ['-fcoverage-mapping', '-fprofile-update=atomic',
    '-mllvm', '-runtime-counter-relocation']
endif

threads = dependency('threads')
cjson = dependency('libcjson')
libelf = dependency('libelf')
seccomp = dependency('libseccomp')
xxhash = dependency('libxxhash')

subdir('platform')
subdir('sentry')
subdir('gofer')
subdir('runsc-shim')

# The thread sanitizer's own fork starts a thread in the child, which then cannot join a namespace.
plain_fork = finds_races ? ['-Dfork=_Fork'] : []
runtime = executable('runsc-c', command_sources, dependencies: [sentry, gofer, cjson, seccomp],
  c_args: ['-DRUNSC_VERSION="@0@"'.format(meson.project_version()), plain_fork], install: true)

proxy = executable('runsc-c-proxy', proxy_sources, dependencies: [gofer, proxy_libraries],
  install: true)

custom_target('manual', output: ['runsc-c.1', 'runsc-c.bash', 'runsc-c.fish', 'runsc-c.zsh'],
  command: [find_program('runsc-shim/package/from_help.py'), runtime, '@OUTDIR@'],
  depend_files: files('runsc-shim/package/runsc-c.1.in', 'runsc-shim/package/runsc-c.bash.in',
    'runsc-shim/package/runsc-c.zsh.in'),
  build_by_default: true)

subdir('syscall-compat')
subdir('tests')
