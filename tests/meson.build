subdir('unit')
foreach folder : ['system', 'bench', 'fuzz']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
