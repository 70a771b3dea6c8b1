daemon_sources += files(
  'kernel/kernel.c',
  'kernel/perf_events.c',
  'kernel/probes.c',
  'kernel/records.c',
  'kernel/rows.c',
  'kernel/samples.c',
  'kernel/tasks.c',
  'ring/record_encoder.c',
  'ring/subscription.c',
  'ring/thread_recorder.c',
  'ring/tick_overrides.c',
)
