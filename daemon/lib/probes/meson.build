sources = files(
  'exits.c',
  'kernel_events.c',
  'links.c',
  'matches.c',
  'perf.c',
  'perf_event.c',
  'probe_scope.c',
  'probes.c',
  'signature.c',
  'targets.c',
)
needs = [lib_symbols, lib_config, libsystemd]
lib_probes = declare_dependency(link_with: static_library('probes', sources, dependencies: needs), dependencies: needs)
