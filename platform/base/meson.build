platform_sources += files(
  'codec.c',
  'heap.c',
  'log.c',
  'pool.c',
  'random.c',
  'table.c',
  'text.c',
  'tree.c',
)
