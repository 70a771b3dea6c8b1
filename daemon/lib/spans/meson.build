sources = files(
  'arg_list.c',
  'backlog.c',
  'builder.c',
  'held_queue.c',
  'pipeline.c',
  'process_events.c',
  'query.c',
  'seek_plan.c',
  'selection.c',
  'span_filter.c',
  'stream_merge.c',
  'time_range.c',
  'span_stack.c',
  'walk.c',
)
needs = [lib_capture, dependency('threads')]
lib_spans = declare_dependency(link_with: static_library('spans', sources, dependencies: needs), dependencies: needs)
