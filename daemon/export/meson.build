pull_in_weak = []
foreach symbol : ['import_json', 'export_traced', 'export_chrome_json', 'export_perfetto', 'export_pprof',
                  'export_folded', 'export_csv', 'export_atp', 'export_svg', 'export_html']
  if run_command('grep', '-rqE', '--include=*.c', '^bool ' + symbol + '[(]', meson.current_source_dir() / '..',
                 check: false).returncode() == 0
    pull_in_weak += '-Wl,-u,' + symbol
  endif
endforeach
export_sources = run_command(list_sources, meson.current_source_dir(), '*.c */*.c', check: true).stdout().split()
foreach name : ['flame.css', 'flame.js', 'page.css', 'page.js']
  export_sources += custom_target(input: 'web' / name, output: name + '.h', capture: true,
                                  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
endforeach
export_dependencies = [tree]
export = declare_dependency(
  link_with: static_library('export', export_sources, dependencies: export_dependencies),
  link_args: pull_in_weak, dependencies: export_dependencies)
