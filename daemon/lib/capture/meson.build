sources = files(
  'capture.c',
  'chunk.c',
  'chunk_reader.c',
  'chunk_replay.c',
  'chunk_summary.c',
  'chunk_writer.c',
  'columns.c',
  'copy.c',
  'file_index.c',
  'file_writer.c',
  'filter.c',
  'frame.c',
  'merge.c',
  'rewriter.c',
  'stacks.c',
  'tables/pack.c',
  'tables/rows.c',
  'tables/tables.c',
  'value_names.c',
  'wall_clock.c',
)
needs = [lib_base, proto, zstd, zlib]
lib_capture = declare_dependency(link_with: static_library('capture', sources, dependencies: needs), dependencies: needs)
