sources = files(
  'args_json.c',
)
needs = [lib_analysis, lib_json]
lib_sql = declare_dependency(link_with: static_library('sql', sources, dependencies: needs), dependencies: needs)
