cmocka = dependency('cmocka')
unit_support = static_library('unit_support', run_command(list_sources, meson.current_source_dir(), 'support/*.c', check: true).stdout().split(),
                              dependencies: [export, cmocka])
modules = {'test_decoder': declare_dependency(sources: '../../ctl/modules/decoder.c', dependencies: capstone)}
foreach source : run_command(list_sources, meson.current_source_dir(), 'test_*.c', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, link_with: unit_support,
                        dependencies: [daemon_parts, cmocka, modules.get(name, [])]),
       suite: 'unit', timeout: 120)
endforeach
executable('script_to_capture', 'script_to_capture.c', link_with: unit_support, dependencies: export)
# For .ci/check-tsan.
executable('ring_in_one_process', 'ring_in_one_process.c', link_with: client_parts, dependencies: daemon_parts,
           build_by_default: false)
