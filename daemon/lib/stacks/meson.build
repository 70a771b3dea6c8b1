sources = files(
  'batch.c',
  'batch_writer.c',
  'process_stacks.c',
  'python_bpf.c',
  'sample_events.c',
  'sample_record.c',
  'sampler.c',
  'short_threads.c',
  'system_calls.c',
  'thread_stack.c',
  'tracker.c',
)
needs = [lib_probes, lib_perf]
lib_stacks = declare_dependency(link_with: static_library('stacks', sources, dependencies: needs), dependencies: needs)
