proxy_allowlist = executable('proxy-allowlist', 'allowlist.c', dependencies: filter_compiler)
proxy_filter = custom_target(output: 'proxy_filter.c', capture: true,
  command: [proxy_allowlist, 'proxy_filter'])
proxy_sources = [proxy_filter]

proxy_sources += files(
  'connection.c',
  'first_line.c',
  'http.c',
  'main.c',
  'resolver.c',
  'side.c',
  'tls.c',
)

# Debian 12 has llhttp only as source, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_headers,
    link_with: static_library('llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c',
      '/usr/share/llhttp/llhttp.c', include_directories: llhttp_headers,
      c_args: ['-w', '-fstack-protector-strong', '-fno-sanitize=all'],
      override_options: ['b_lto=false']))
endif
proxy_libraries = [llhttp, dependency('openssl', version: '>=3'), dependency('libcares')]
