# The package lives in a folder of its own, which any environment of the same Python can put on PYTHONPATH.
if get_option('python') == '' or not find_program(get_option('python'), required: false).found()
  message('No Python module: the python option names no interpreter')
  subdir_done()
endif
python = import('python').find_installation(get_option('python'))
python_include = python.get_path('include')
if (python.language_version().version_compare('< 3.11') or not fs.exists(python_include / 'Python.h') or
    python.get_variable('Py_GIL_DISABLED', 0) == 1)
  message('No Python module: it needs CPython 3.11 or later, with the GIL and its headers (python3-dev)')
  subdir_done()
endif

python_dir = get_option('libdir') / 'traced' / 'python'
python_sources = files('calls.c', 'module.c', 'scope.c', 'sites.c', 'stack.c', 'values.c',
                       python.language_version() == '3.11' ? 'hook_profile.c' : 'hook_monitoring.c')
relative_path = [python, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]), end="")']
python_package = get_option('prefix') / python_dir / 'traced'
python_facts = {
  'PYTHON_VERSION': python.language_version(),
  'BIN_FROM_PACKAGE': run_command(relative_path, get_option('prefix') / get_option('bindir'), python_package,
                                  check: true).stdout(),
}
configure_file(input: 'sitecustomize.py', output: 'sitecustomize.py', configuration: python_facts,
               install_dir: python_dir)
subdir('traced')

# Under /usr/local, meson's choice is a folder that Debian's Python does not search.
python_site = run_command(python, '-c', '''
import site, sys
choices = [sys.argv[1], *site.getsitepackages([sys.argv[2]])]
print(next((path for path in choices if path in site.getsitepackages()), choices[0]), end="")
''', get_option('prefix') / python.get_install_dir(pure: false), get_option('prefix'), check: true).stdout()
install_symlink('traced', install_dir: python_site,
                pointing_to: run_command(relative_path, python_package, python_site, check: true).stdout())
