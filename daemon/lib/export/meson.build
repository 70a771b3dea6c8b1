sources = files(
  '../sql/args_json.c',
  'atp.c',
  'chrome_json.c',
  'csv.c',
  'export.c',
  'exporter.c',
  'fit.c',
  'folded.c',
  'notes.c',
  'output.c',
  'perfetto.c',
  'pprof.c',
  'span_lengths.c',
  'stable_ids.c',
  'stacks.c',
  'traced.c',
  'html/flame.c',
  'html/html.c',
  'html/markup.c',
  'html/svg.c',
  'timeline/arrows.c',
  'timeline/kernel_lanes.c',
  'timeline/layout.c',
  'timeline/metadata.c',
  'timeline/placement.c',
  'timeline/process_lanes.c',
  'timeline/records.c',
  'timeline/threads.c',
  'timeline/timeline.c',
  'timeline/tracks.c',
  'timeline/writer.c',
)
foreach name : ['flame.css', 'flame.js', 'page.css', 'page.js']
  sources += custom_target(input: 'html' / name, output: name + '.h', capture: true,
                           command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
endforeach
needs = [lib_report, lib_json]
lib_export = declare_dependency(link_with: static_library('export', sources, dependencies: needs), dependencies: needs)
