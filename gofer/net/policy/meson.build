gofer_sources += files(
  'audit.c',
  'decide.c',
  'envelope.c',
  'past_peers.c',
  'pattern.c',
  'policy.c',
  'resolved.c',
)
