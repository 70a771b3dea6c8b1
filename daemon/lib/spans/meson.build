sources = files(
  'arg_list.c',
  'backlog.c',
  'builder.c',
  'candidates.c',
  'held_queue.c',
  'pipeline.c',
  'process_events.c',
  'query.c',
  'threads/scheduling.c',
  'seek_plan.c',
  'selection.c',
  'span_filter.c',
  'threads/span_stack.c',
  'threads/stream_merge.c',
  'tee.c',
  'threads/thread_chunks.c',
  'threads/thread_events.c',
  'time_range.c',
  'walk.c',
)
needs = [lib_capture, dependency('threads')]
lib_spans = declare_dependency(link_with: static_library('spans', sources, dependencies: needs), dependencies: needs)
