file_gofer_allowlist = executable('file-gofer-allowlist', 'allowlist.c',
  dependencies: filter_compiler)
gofer_sources += custom_target(output: 'file_gofer_filter.c', capture: true,
  command: [file_gofer_allowlist, 'file_gofer_filter'])

gofer_sources += files(
  'channel.c',
  'contents.c',
  'extended.c',
  'fids.c',
  'files.c',
  'gofer.c',
  'places.c',
  'plain.c',
  'pagemap.c',
  'quota.c',
  'stub_reader.c',
  'stubs.c',
  'view.c',
)
