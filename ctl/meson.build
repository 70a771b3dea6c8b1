ctl_sources = []
subdir('cli')
subdir('remote')
subdir('record')
subdir('doctor')
subdir('view')
subdir('verb')

ctl_dependencies = [lib_import, lib_otlp, lib_stacks, dependency('ncursesw')]
# The parts are a library, so that tests and fuzzers can reach them.
ctl_parts = declare_dependency(
  link_with: static_library('ctl', ctl_sources, dependencies: ctl_dependencies,
                            c_args: ['-DLIBEXEC_FROM_BIN="@0@"'.format('..' / get_option('libexecdir')),
                                     '-DLIB_FROM_BIN="@0@"'.format('..' / get_option('libdir')),
                                     '-DDATA_FROM_BIN="@0@"'.format('..' / get_option('datadir'))]),
  dependencies: ctl_dependencies)
# A sanitizer replaces the allocator itself, and reports its failures.
out_of_memory = get_option('b_sanitize') == 'none' ? ['out_of_memory.c'] : []
tracedctl = executable('tracedctl', 'main.c', out_of_memory, dependencies: ctl_parts, install: true)

# A module holds code whose library is slow to load, so that only the verbs that need the library wait for it.
capstone = dependency('capstone', include_type: 'system')
modules = {
  'decoder': {'sources': files('../daemon/lib/probes/decoder.c'), 'needs': capstone},
  'http_client': {'sources': files('remote/otlp/http_client.c'), 'needs': dependency('libcurl')},
  'scrape_server': {'sources': files('remote/metrics/scrape_server.c'), 'needs': dependency('libmicrohttpd')},
  'sql_engine': {'sources': files('../daemon/lib/sql/sqlite/engine.c', '../daemon/lib/sql/sqlite/functions.c',
                                  '../daemon/lib/sql/sqlite/virtual_table.c'),
                 'needs': [dependency('sqlite3', version: '>= 3.38'), lib_sql.partial_dependency(compile_args: true, includes: true, sources: true)]},
  'web_server': {'sources': files('remote/web_server.c'), 'needs': dependency('libmicrohttpd')},
}
foreach name, module : modules
  shared_module(name, module['sources'], name_prefix: '', include_directories: root_include,
                dependencies: [glib, module['needs']], install: true, install_dir: get_option('libexecdir') / 'traced')
endforeach
