subdir('calls')
subdir('exec')
subdir('functions')
