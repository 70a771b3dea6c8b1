capture_sources = [
  'capture.c', 'chunk_reader.c', 'chunk_replay.c', 'chunk_writer.c', 'copy.c', 'digest.c', 'error.c', 'file_index.c',
  'file_writer.c', 'filter.c', 'frame.c', 'import_json.c', 'input.c', 'io.c', 'json_row.c', 'json_text.c', 'merge.c',
  'near_names.c', 'planes.c', 'printable.c', 'rewriter.c', 'sorter.c', 'tables.c', 'units.c', 'wall_clock.c',
  'calls/parser.c', 'calls/plan.c', 'calls/prototypes.c', 'calls/tokens.c', 'calls/value_names.c',
  'import/events.c', 'import/items.c', 'import/links.c', 'import/mend.c', 'import/metadata.c', 'import/numbers.c',
  'import/own.c', 'import/parser.c', 'import/reader.c', 'import/repairs.c', 'import/replay.c', 'import/roster.c',
  'import/usd.c',
  'settings/daemon_settings.c', 'settings/limit.c', 'settings/option.c', 'settings/rule.c', 'settings/session_file.c',
  'settings/session_spec.c',
]
capture_dependencies = [ipc, proto, glib, zstd, zlib, yajl, dependency('inih'), libm, threads]
capture = declare_dependency(
  link_with: static_library('capture', capture_sources, dependencies: capture_dependencies),
  dependencies: capture_dependencies)
