sentry_sources += files(
  'checkpoint.c',
  'kinds.c',
)
