platform_sources += files(
  'clock.c',
  'fiber.c',
  'lock.c',
  'timer.c',
  'watch.c',
  'worker.c',
)
