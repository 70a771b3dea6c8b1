python3 = find_program('python3')
# This suite holds the costs of recording, draining and reading. The rest measure single features.
speed = ['bench_calls', 'bench_drain', 'bench_export', 'bench_formats', 'bench_functions', 'bench_parallel_reading',
         'bench_record']
foreach source : run_command(list_sources, meson.current_source_dir(), 'bench_*.py', check: true).stdout().split()
  name = fs.stem(source)
  benchmark(name, python3, args: files(source), verbose: true, timeout: 3600, suite: name in speed ? 'speed' : 'features',
            env: {'TRACED_BUILD_DIR': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'})
endforeach
