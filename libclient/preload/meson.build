subdir('calls')
if fs.exists('functions/meson.build')
  subdir('functions')
endif
