examples_dir = get_option('libexecdir') / 'traced'
foreach name : ['compress', 'service']
  executable('traced-example-' + name, name + '.c', dependencies: [traced_dep, zstd, threads],
             install: true, install_dir: examples_dir,
             install_rpath: get_option('prefix') == '/usr' ? '' : '$ORIGIN/../..' / get_option('libdir'))
endforeach

configure_file(input: 'traced-example.service.in', output: '@BASENAME@', install_dir: 'lib/systemd/system',
               configuration: {'libexecdir': get_option('prefix') / examples_dir})
