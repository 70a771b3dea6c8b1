sources = files(
  'args_json.c',
  'cells.c',
  'columns.c',
  'scan.c',
)
needs = [lib_analysis, lib_json]
lib_sql = declare_dependency(link_with: static_library('sql', sources, dependencies: needs), dependencies: needs)
