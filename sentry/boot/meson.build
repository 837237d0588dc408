sentry_allowlist = executable('sentry-allowlist', 'allowlist.c', dependencies: filter_compiler)
sentry_sources += custom_target(output: 'sentry_filter.c', capture: true,
  command: [sentry_allowlist, 'sentry_filter'])

sentry_network_allowlist = executable('sentry-network-allowlist', 'allowlist.c',
  c_args: '-DWITH_NETWORK', dependencies: filter_compiler)
sentry_sources += custom_target(output: 'sentry_network_filter.c', capture: true,
  command: [sentry_network_allowlist, 'sentry_network_filter'])

sentry_sources += files(
  'census.c',
  'container.c',
  'copy_up.c',
  'cover.c',
  'filesystems.c',
  'guest.c',
  'jail.c',
  'member.c',
  'mounts.c',
  'overlays.c',
  'request.c',
  'server.c',
  'spawn.c',
)
