# quick.c says why it must leave the vector registers alone.
quick_args = host_machine.cpu_family() == 'x86_64' ? ['-mgeneral-regs-only'] : []
calls_quick = static_library('traced_calls_quick', 'quick.c', pic: true, c_args: client_args + quick_args,
                             gnu_symbol_visibility: 'hidden', include_directories: root_include,
                             override_options: ['b_sanitize=none', 'b_lto=false'])

# A sanitizer's run-time cannot be loaded into an audit namespace, so this has its own copy of the client.
shared_module('traced-calls', 'audit.c', 'callers.c', 'enter.c', 'hook.c', 'memory.c', 'object.c', 'plan.c',
              'open_calls.c', 'rebind.c', 'thunk.c', 'values.c', host_machine.cpu_family() + '.S',
              client_sources, link_with: calls_quick,
              c_args: client_args, gnu_symbol_visibility: 'hidden', include_directories: root_include,
              override_options: ['b_sanitize=none', 'b_lto=false'],
              link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'calls.map',
                          '-Wl,-z,nodelete,-z,now,-z,defs'],
              link_depends: 'calls.map', install: true, install_dir: get_option('libdir') / 'traced')

foreach name : ['libc.h', 'opencl.h']
  fs.copyfile('prototypes' / name, name, install: true, install_dir: get_option('datadir') / 'traced/prototypes')
endforeach
