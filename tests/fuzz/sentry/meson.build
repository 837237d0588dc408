# What simulation.c stands in for.
simulated = ['clock_deadline_after', 'clock_monotonic', 'clock_realtime', 'fiber_yield',
  'heap_allocate', 'heap_resize', 'heap_string', 'host_call_begin', 'host_call_end',
  'pool_allocate', 'random_fill', 'random_u64', 'timer_start', 'timer_stop', 'timers_skip_to']
wrapping = []
foreach name : simulated
  wrapping += '-Wl,--wrap=' + name
endforeach

# Without coverage counters, which would reward inputs for exercising the harness.
harness = sentry.partial_dependency(includes: true)
simulation = declare_dependency(dependencies: sentry, link_args: wrapping,
  link_whole: static_library('simulation', 'file_peer.c', 'line.c', 'machine.c', 'network_peer.c',
    'peers.c', 'script.c', 'simulation.c', '../../unit/memory_store.c',
    dependencies: harness, build_by_default: false))
scripted = declare_dependency(dependencies: simulation,
  link_whole: static_library('mutator', 'mutator.c', dependencies: harness, build_by_default: false))
forged = declare_dependency(dependencies: simulation,
  link_whole: static_library('forgery', 'forgery.c', dependencies: harness, build_by_default: false))
wrapped_life = declare_dependency(link_args: ['-Wl,--wrap=container_init', '-Wl,--wrap=sandbox_exit'])
stub_host = declare_dependency(dependencies: simulation,
  link_whole: static_library('stub_host', 'stub_host.c', dependencies: harness, build_by_default: false),
  link_args: ['-Wl,--wrap=sched_current_post', '-Wl,--wrap=sched_set_listener',
    '-Wl,--wrap=stubs_listen_for_children'])

fuzzers += {
  'control_server': {'dependencies': [simulation, wrapped_life]},
  'faults': {'dependencies': scripted},
  'gofer_client': {'dependencies': scripted},
  'image': {'dependencies': forged},
  'loader': {'dependencies': simulation},
  'mailbox': {'dependencies': stub_host},
  'syscalls': {'dependencies': scripted},
  'uplink': {'dependencies': scripted},
}
