ctl_sources += files(
  'checkup.c',
  'daemon.c',
  'kernel.c',
  'process.c',
)
