sentry_sources += files(
  'caller.c',
  'credentials.c',
  'image_objects.c',
  'image_pages.c',
  'image_stream.c',
  'uio.c',
  'usercopy.c',
  'wait.c',
)
