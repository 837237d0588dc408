sentry_sources = []
subdir('core')
subdir('vfs')
subdir('mm')
subdir('loader')
subdir('kernel')
subdir('fs')
subdir('net')
subdir('syscalls')
subdir('checkpoint')
subdir('boot')

sentry = declare_dependency(
  link_with: static_library('sentry', sentry_sources, dependencies: platform),
  dependencies: platform)
