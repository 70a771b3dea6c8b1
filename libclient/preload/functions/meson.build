# The library finds the helper beside itself, in the build folder and under any prefix.
functions_dir = get_option('libdir') / 'traced'
shared_module('traced-functions', 'frames.c', 'helper.c', 'hooks.c', 'imports.c', 'objects.c',
              c_args: client_args, gnu_symbol_visibility: 'hidden', include_directories: root_include,
              link_with: client_parts, link_args: ['-Wl,-z,nodelete,-z,now,--exclude-libs,ALL'],
              install: true, install_dir: functions_dir)
executable('function-names',
           meson.project_source_root() / 'ctl/record/function_names.c',
           meson.project_source_root() / 'daemon/lib/symbols/symbols.c',
           meson.project_source_root() / 'daemon/lib/base/error.c',
           include_directories: root_include, dependencies: [glib, libdw, libiberty],
           install: true, install_dir: functions_dir)
