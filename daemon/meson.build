subdir('capture')
subdir('tree')
subdir('export')

daemon_sources = run_command(list_sources, meson.current_source_dir(), '*.c flight/*.c kernel/*.c', check: true).stdout().split()
daemon_parts_sources = []
foreach source : daemon_sources
  if source != 'main.c'
    daemon_parts_sources += source
  endif
endforeach
daemon_dependencies = [export, libsystemd, dependency('liburing', include_type: 'system')]
# A library, so that tests and fuzzers can reach the daemon's parts.
daemon_parts = declare_dependency(
  link_with: static_library('daemon', daemon_parts_sources, dependencies: daemon_dependencies),
  dependencies: daemon_dependencies)
daemon = executable('traced', 'main.c', dependencies: daemon_parts,
                    install: true, install_dir: get_option('libexecdir') / 'traced')
