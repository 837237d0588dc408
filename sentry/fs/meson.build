sentry_sources += files(
  'pipe/byte_queue.c',
)
