python3 = find_program('python3')
foreach source : run_command(list_sources, meson.current_source_dir(), 'bench_*.py', check: true).stdout().split()
  benchmark(fs.stem(source), python3, args: files(source), verbose: true, timeout: 3600,
            env: {'TRACED_BUILD_DIR': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'})
endforeach
