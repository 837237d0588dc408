platform_sources += files(
  'fake.c',
  'memory.c',
)
