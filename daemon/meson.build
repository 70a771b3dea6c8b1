subdir('lib')

daemon_sources = files('daemon.c')
subdir('runtime')
subdir('client')
subdir('session')
subdir('source')
subdir('sink')
subdir('manager')
subdir('control')

# The collector parses no ELF, so it links neither lib_symbols nor lib_probes.
daemon_dependencies = [lib_config, lib_export, lib_import, lib_perf, libsystemd,
                       dependency('liburing', include_type: 'system')]
# The parts are a library, so that tests and fuzzers can reach them.
daemon_parts = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
  dependencies: daemon_dependencies)
daemon = executable('traced', 'main.c', dependencies: daemon_parts,
                    install: true, install_dir: get_option('libexecdir') / 'traced')

subdir('privileged')
