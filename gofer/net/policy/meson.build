gofer_sources += files(
  'audit.c',
  'decide.c',
  'envelope.c',
  'pattern.c',
  'policy.c',
  'resolved.c',
)
