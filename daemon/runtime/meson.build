daemon_sources += files(
  'closer.c',
  'interrupt.c',
  'log.c',
  'loop.c',
  'poller_epoll.c',
  'poller_io_uring.c',
  'quota.c',
  'service.c',
  'timebase.c',
  'unit_status.c',
  'worker.c',
)
