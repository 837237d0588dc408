platform_sources += files(
  'control.c',
  'crash.c',
  'filter.c',
  'io.c',
  'jail.c',
  'landlock.c',
)

# Link a table with this to get a program that prints its filter; see filter_compiler.c.
filter_compiler = declare_dependency(sources: files('filter_compiler.c'),
  include_directories: root, dependencies: seccomp)
