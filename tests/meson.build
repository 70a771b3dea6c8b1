# Tests are found by their names, so that none can be left out of a list and never run.
list_sources = ['sh', '-c', 'cd "$0" && ls $1']

subdir('unit')
subdir('system')
subdir('bench')
subdir('fuzz')
