sentry_allowlist = executable('sentry-allowlist', 'allowlist.c', dependencies: filter_compiler)
sentry_sources += custom_target(output: 'sentry_filter.c', capture: true,
  command: [sentry_allowlist, 'sentry_filter'])

sentry_sources += files(
  'container.c',
  'filesystems.c',
  'guest.c',
  'jail.c',
  'mounts.c',
  'request.c',
  'server.c',
  'spawn.c',
)
