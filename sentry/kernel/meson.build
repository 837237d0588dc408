sentry_sources += files(
  'clocks.c',
  'futex.c',
  'futex_owner.c',
  'futex_queue.c',
  'limits.c',
  'privileges.c',
  'scheduling.c',
  'services.c',
  'system.c',
  'timers.c',
  'usage.c',
)
