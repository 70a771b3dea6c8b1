sources = files(
  'hit_values.c',
  'perf_buffer.c',
  'perf_decoder.c',
  'probes.c',
  'records.c',
  'stack_batches.c',
  'threads.c',
)
needs = [lib_capture]
lib_perf = declare_dependency(link_with: static_library('perf', sources, dependencies: needs), dependencies: needs)
