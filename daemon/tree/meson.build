tree_sources = [
  'activity.c', 'aggregate.c', 'arg_list.c', 'backlog.c', 'builder.c', 'call_text.c', 'counter_summary.c', 'diff.c',
  'explain.c', 'flat.c', 'held_queue.c', 'histogram.c', 'prelude.c', 'process_events.c', 'profile.c', 'query.c',
  'reshape.c', 'selection.c', 'sieve.c', 'span_log.c', 'stream_merge.c', 'tick_override.c', 'tick_text.c',
  'ticks.c', 'time_range.c', 'track.c', 'walk.c',
  'explain/evidence.c', 'explain/features.c', 'explain/follower.c', 'explain/ledger.c', 'explain/population.c',
  'explain/replay.c', 'explain/survey.c', 'explain/trail.c', 'explain/traits.c',
]
tree_dependencies = [capture]
tree = declare_dependency(
  link_with: static_library('tree', tree_sources, dependencies: tree_dependencies),
  dependencies: tree_dependencies)
