configure_file(input: '../traced.h', output: 'traced.h', copy: true)
public_include = include_directories('.')
