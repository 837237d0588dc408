platform_sources += files(
  'codec.c',
  'heap.c',
  'log.c',
  'random.c',
  'table.c',
  'text.c',
  'tree.c',
)
