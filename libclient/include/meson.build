configure_file(input: '../traced.h', output: 'traced.h', command: ['cp', '-p', '@INPUT@', '@OUTPUT@'])
public_include = include_directories('.')
configure_file(input: 'traced_coroutine.h', output: 'traced_coroutine.h', copy: true,
               install_dir: get_option('includedir'))
