sentry_sources += files(
  'caller.c',
  'credentials.c',
  'uio.c',
  'usercopy.c',
  'wait.c',
)
