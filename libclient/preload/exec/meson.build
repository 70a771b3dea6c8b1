# It is preloaded into any program, so it is never built with a sanitizer.
shared_module('traced-exec', 'wrappers.c', meson.project_source_root() / 'ipc/exec_check.c',
              include_directories: root_include, override_options: ['b_sanitize=none'], link_args: '-Wl,-z,now',
              install: true, install_dir: get_option('libdir') / 'traced')
