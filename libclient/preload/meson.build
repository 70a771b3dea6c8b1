subdir('calls')
subdir('functions')
