export_sources = [
  'atp.c', 'chrome_json.c', 'csv.c', 'export.c', 'fit.c', 'flame.c', 'folded.c', 'html.c', 'markup.c', 'output.c',
  'perfetto.c', 'pprof.c', 'stable_ids.c', 'stacks.c', 'svg.c', 'traced.c',
  'timeline/arrows.c', 'timeline/facts.c', 'timeline/kernel_lanes.c', 'timeline/layout.c', 'timeline/placement.c',
  'timeline/process_lanes.c', 'timeline/threads.c', 'timeline/timeline.c', 'timeline/tracks.c',
]
foreach name : ['flame.css', 'flame.js', 'page.css', 'page.js']
  export_sources += custom_target(input: 'web' / name, output: name + '.h', capture: true,
                                  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
endforeach
export_dependencies = [tree]
export = declare_dependency(
  link_with: static_library('export', export_sources, dependencies: export_dependencies),
  dependencies: export_dependencies)
