tree_sources = run_command(list_sources, meson.current_source_dir(), '*.c */*.c', check: true).stdout().split()
tree_dependencies = [capture]
tree = declare_dependency(
  link_with: static_library('tree', tree_sources, dependencies: tree_dependencies),
  dependencies: tree_dependencies)
