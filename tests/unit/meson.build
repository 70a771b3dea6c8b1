# The folders here mirror daemon/. The tests of ctl/ are under ctl/.
cmocka = dependency('cmocka')
unit_support = static_library('unit_support', run_command(list_sources, meson.current_source_dir(), 'support/*.c', check: true).stdout().split(),
                              dependencies: [daemon_parts, cmocka])
unit_modules = {'test_decoder': declare_dependency(sources: modules['decoder']['sources'], dependencies: capstone)}
foreach source : run_command(list_sources, meson.current_source_dir(), '*/test_*.c', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, link_with: unit_support,
                        dependencies: [daemon_parts, ctl_parts, cmocka, unit_modules.get(name, [])]),
       suite: 'unit', timeout: 120)
endforeach
executable('script_to_capture', 'script_to_capture.c', link_with: unit_support, dependencies: daemon_parts)
executable('capture_to_waits', 'capture_to_waits.c', dependencies: daemon_parts)
executable('serial_share', 'serial_share.c', link_args: '-Wl,--wrap=pipeline_new', dependencies: daemon_parts)
# .ci/check-tsan builds and runs this program.
executable('ring_in_one_process', 'ring_in_one_process.c', link_with: client_parts, dependencies: daemon_parts,
           build_by_default: false)
