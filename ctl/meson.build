ctl_sources = run_command(list_sources, meson.current_source_dir(), '*.c */*.c', check: true).stdout().split()
tracedctl = executable('tracedctl', ctl_sources, install: true,
                       c_args: ['-DLIBEXEC_FROM_BIN="@0@"'.format('..' / get_option('libexecdir')),
                                '-DLIB_FROM_BIN="@0@"'.format('..' / get_option('libdir')),
                                '-DDATA_FROM_BIN="@0@"'.format('..' / get_option('datadir'))],
                       dependencies: [export, libdw, libiberty, libsystemd, dependency('ncursesw'), dependency('libmicrohttpd'),
                                      dependency('capstone', include_type: 'system')])
