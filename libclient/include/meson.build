configure_file(input: '../traced.h', output: 'traced.h', command: ['cp', '-p', '@INPUT@', '@OUTPUT@'])
public_include = include_directories('.')
