check = dependency('check')

unit_names = [
  'base',
  'byte_queue',
  'debug_log',
  'file_models',
  'futex_requeue',
  'hardening',
  'image',
  'inherited',
  'ipc',
  'jail',
  'mappings',
  'memory_image',
  'network',
  'overlay',
  'synthetic',
  'privileges',
  'systrap',
  'tasks',
  'terminal',
  'tmpfs',
  'vfs',
]

unit_support = static_library('unit', 'memory_store.c', 'unit.c', dependencies: [sentry, check])
foreach name : unit_names
  test(name, executable(name, name + '.c', link_with: unit_support, dependencies: [sentry, check]),
    suite: 'unit')
endforeach

foreach name : ['gofer_client', 'gofer_server']
  test(name, executable(name, name + '.c', 'gofer_host.c', link_with: unit_support,
    dependencies: [sentry, gofer, check]), suite: 'unit')
endforeach

test('network_gofer_jail', executable('network_gofer_jail', 'network_gofer_jail.c', 'gofer_host.c',
  proxy_filter, link_with: unit_support, link_args: '-Wl,--wrap=filter_install',
  dependencies: [sentry, gofer, check]), suite: 'unit')

test('pagemap', executable('pagemap', 'pagemap.c', link_with: unit_support,
  dependencies: [sentry, gofer, check]), suite: 'unit')

test('policy', executable('policy', 'policy.c', link_with: unit_support,
  dependencies: [sentry, gofer, check]), suite: 'unit')

# The proxy's objects. Its main is never taken from the archive, as a test has its own.
proxy_parts = declare_dependency(sources: files('proxy_keeper.c'),
  link_with: static_library('proxy', objects: proxy.extract_all_objects(recursive: false)),
  dependencies: [gofer, proxy_libraries])
test('proxy_connection', executable('proxy_connection', 'proxy_connection.c',
  link_with: unit_support, dependencies: [proxy_parts, sentry, check]), suite: 'unit')

test('audit_log', executable('audit_log', 'audit_log.c', '../../runsc-shim/failure.c',
  '../../runsc-shim/files.c', '../../runsc-shim/policy/audit_log.c', link_with: unit_support,
  dependencies: [sentry, gofer, check, cjson]), suite: 'unit')

executable('hostile-runsc-c', 'hostile_sentry.c', objects: runtime.extract_all_objects(recursive: false),
  dependencies: [sentry, gofer, cjson, seccomp])
test('loader', executable('loader', 'loader.c', link_with: unit_support,
  dependencies: [sentry, check, libelf, xxhash]), suite: 'unit')

executable('stub-filter', 'stub_filter.c', dependencies: sentry)
test('host_calls', find_program('../host_calls.py'), args: meson.project_build_root(), suite: 'unit')
test('promises', find_program('../check_promises.py'), suite: 'unit')
