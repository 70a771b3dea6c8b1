sources = files(
  'binary.c',
  'callers.c',
  'frames.c',
  'symbols.c',
)
needs = [lib_capture, libdw, libiberty]
lib_symbols = declare_dependency(link_with: static_library('symbols', sources, dependencies: needs), dependencies: needs)
