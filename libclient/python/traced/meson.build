# The soname keeps the module's own use of libc out of `--calls libc`.
shared_module('_native', python_sources, name_prefix: '', name_suffix: python_facts['SUFFIX'],
              c_args: client_args + ['-isystem', python_facts['INCLUDE'], '-DNDEBUG'],
              gnu_symbol_visibility: 'hidden',
              include_directories: root_include, link_with: client_parts, dependencies: threads,
              link_args: '-Wl,-z,nodelete,-z,now,--exclude-libs,ALL,-soname,libtraced-python.so',
              install: true, install_dir: python_dir / 'traced')
foreach file : ['__init__.py', '__main__.py', '_executors.py', '_native.pyi', '_support.py', 'py.typed']
  configure_file(input: file, output: file, configuration: python_facts, install_dir: python_dir / 'traced')
endforeach
