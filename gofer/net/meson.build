network_gofer_allowlist = executable('network-gofer-allowlist', 'allowlist.c',
  dependencies: filter_compiler)
gofer_sources += custom_target(output: 'network_gofer_filter.c', capture: true,
  command: [network_gofer_allowlist, 'network_gofer_filter'])

gofer_sources += files(
  'conversations.c',
  'datagrams.c',
  'gofer.c',
  'held.c',
  'host_sockets.c',
  'link.c',
  'loop.c',
  'open_guard.c',
  'requests.c',
  'streams.c',
  'topology.c',
)
