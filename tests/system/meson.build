pytest = find_program('pytest-3', 'pytest', required: false, disabler: true)
foreach source : run_command(list_sources, meson.current_source_dir(), 'test_*.py', check: true).stdout().split()
  test(fs.stem(source), pytest, args: ['-q', '-rs', '-p', 'no:cacheprovider', files(source)], suite: 'system',
       env: {'TRACED_BUILD_DIR': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'}, timeout: 900)
endforeach
