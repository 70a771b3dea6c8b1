sources = files(
  'args_json.c',
  'cells.c',
  'columns.c',
  'database.c',
  'row_set.c',
  'scan.c',
)
needs = [lib_analysis, lib_json]
lib_sql = declare_dependency(link_with: static_library('sql', sources, dependencies: needs), dependencies: needs)
