sources = files(
  'attributes.c',
  'batch.c',
  'incident.c',
  'otlp.c',
  'traces.c',
)
needs = [lib_export]
lib_otlp = declare_dependency(link_with: static_library('otlp', sources, dependencies: needs), dependencies: needs)
