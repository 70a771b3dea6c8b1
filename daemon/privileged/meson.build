privileged = executable('traced-privileged', 'daemon_link.c', 'grants.c', 'main.c', 'opener.c', 'served_session.c',
                        '../lib/probes/decoder.c',
                        dependencies: [lib_stacks, dependency('capstone', include_type: 'system')],
                        install: true, install_dir: get_option('libexecdir') / 'traced')
