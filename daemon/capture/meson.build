capture_sources = run_command(list_sources, meson.current_source_dir(), '*.c */*.c', check: true).stdout().split()
capture_dependencies = [ipc, proto, glib, zstd, zlib, yajl, dependency('inih'), libm, threads]
capture = declare_dependency(
  link_with: static_library('capture', capture_sources, dependencies: capture_dependencies),
  dependencies: capture_dependencies)
