sentry_variants = {
  'sentry': [],
  'sentry-network': ['-DWITH_NETWORK'],
  'sentry-ptrace': ['-DWITH_PTRACE'],
  'sentry-ptrace-network': ['-DWITH_PTRACE', '-DWITH_NETWORK'],
}
foreach name, definitions : sentry_variants
  allowlist = executable(name + '-allowlist', 'allowlist.c', c_args: definitions,
    dependencies: filter_compiler)
  symbol = name.underscorify() + '_filter'
  sentry_sources += custom_target(output: symbol + '.c', capture: true, command: [allowlist, symbol])
endforeach

sentry_sources += files(
  'census.c',
  'container.c',
  'copy_up.c',
  'cover.c',
  'filesystems.c',
  'guest.c',
  'images.c',
  'jail.c',
  'member.c',
  'mounts.c',
  'overlays.c',
  'request.c',
  'server.c',
  'spawn.c',
)
