sentry_sources += files(
  'elf.c',
  'load.c',
  'resolve.c',
  'stack.c',
  'strings.c',
)
