subdir('capture')
subdir('tree')
subdir('export')
