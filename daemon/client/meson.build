daemon_sources += files(
  'arena_view.c',
  'client.c',
  'drain.c',
  'futex_waiter.c',
  'record_cursor.c',
  'ring_reader.c',
  'ring_threads.c',
  'share.c',
  'trim.c',
  'turn.c',
)
