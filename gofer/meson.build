gofer_sources = []
subdir('fs')
subdir('net')

gofer = declare_dependency(
  link_with: static_library('gofer', gofer_sources, dependencies: platform),
  dependencies: platform)
