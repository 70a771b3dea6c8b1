# Tests are found by their names, so that none can be left out of a list and never run.
list_sources = ['sh', '-c', 'cd "$0" && find . -path "./$1" -printf "%P\\n" | sort']

subdir('unit')
subdir('system')
subdir('bench')
subdir('fuzz')
