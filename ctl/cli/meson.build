ctl_sources += files(
  'cli.c',
  'destination.c',
  'installation.c',
  'json.c',
  'table.c',
  'terminal.c',
)
