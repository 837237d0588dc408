sentry_sources += files(
  'access.c',
  'backing.c',
  'map.c',
  'mm.c',
  'patch.c',
  'prefault.c',
  'remap.c',
  'site.c',
  'traits.c',
  'vma.c',
)
