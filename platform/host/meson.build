platform_sources += files(
  'io.c',
)
