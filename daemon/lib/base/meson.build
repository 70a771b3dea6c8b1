sources = files(
  'error.c',
  'io.c',
  'limit.c',
  'near_names.c',
  'option.c',
  'printable.c',
  'process.c',
  'procfs.c',
  'sorter.c',
  'units.c',
)
needs = [ipc, glib, libm, threads]
lib_base = declare_dependency(link_with: static_library('base', sources, dependencies: needs), dependencies: needs)
