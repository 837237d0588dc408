sentry_sources += files(
  'attributes.c',
  'directories.c',
  'fcntl.c',
  'inotify.c',
  'names.c',
  'open.c',
  'owner.c',
  'paths.c',
  'read_write.c',
  'stat.c',
  'xattr.c',
)
