pytest = find_program('pytest-3', 'pytest', required: false, disabler: true)
foreach source : run_command(list_sources, meson.current_source_dir(), 'test_*.py', check: true).stdout().split()
  # These build and install copies of their own. They take longest, so they start first.
  installs = source in ['test_install.py', 'test_systemd.py']
  test(fs.stem(source), pytest, args: ['-q', '-rs', '-p', 'no:cacheprovider', files(source)],
       suite: installs ? 'packaging' : 'system', priority: installs ? 1 : 0, timeout: installs ? 1800 : 900,
       env: {'TRACED_BUILD_DIR': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'})
endforeach
