network_gofer_allowlist = executable('network-gofer-allowlist', 'allowlist.c',
  dependencies: filter_compiler)
gofer_sources += custom_target(output: 'network_gofer_filter.c', capture: true,
  command: [network_gofer_allowlist, 'network_gofer_filter'])

subdir('policy')
subdir('proxy')

gofer_sources += files(
  'conversations.c',
  'datagrams.c',
  'gofer.c',
  'guard.c',
  'held.c',
  'host_sockets.c',
  'link.c',
  'loop.c',
  'query_streams.c',
  'requests.c',
  'streams.c',
  'topology.c',
)
