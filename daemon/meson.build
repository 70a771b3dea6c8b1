subdir('capture')
subdir('tree')
subdir('export')

daemon_sources = [
  'arena_view.c', 'bookmarks.c', 'client.c', 'closer.c', 'config.c', 'control.c', 'control_export.c',
  'control_flight.c', 'control_start.c', 'control_status.c', 'daemon.c', 'drain.c', 'exporter.c', 'interrupt.c', 'log.c',
  'loop.c', 'member.c', 'poller_epoll.c', 'poller_io_uring.c', 'procfs.c', 'quota.c', 'record_cursor.c',
  'ring_reader.c', 'ring_threads.c', 'sentinel.c', 'server.c', 'service.c', 'session.c', 'session_match.c',
  'session_output.c', 'share.c', 'spool.c', 'state_folder.c', 'tap.c', 'tap_records.c', 'tick_log.c', 'tick_overrides.c',
  'timebase.c', 'trim.c', 'turn.c', 'unit_status.c', 'watcher.c', 'worker.c',
  'flight/album.c', 'flight/blocks.c', 'flight/carry.c', 'flight/excerpt.c', 'flight/firing_text.c',
  'flight/flight.c', 'flight/restart.c', 'flight/shot.c', 'flight/store.c', 'flight/sweep.c', 'flight/thin.c',
  'flight/triggers.c',
  'kernel/feed.c', 'kernel/intake.c', 'kernel/kernel.c', 'kernel/perf_buffer.c', 'kernel/probes.c',
  'kernel/records.c', 'kernel/rows.c', 'kernel/samples.c', 'kernel/tasks.c',
]
daemon_dependencies = [export, libsystemd, dependency('liburing', include_type: 'system')]
# A library, so that tests and fuzzers can reach the daemon's parts.
daemon_parts = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
  dependencies: daemon_dependencies)
daemon = executable('traced', 'main.c', dependencies: daemon_parts,
                    install: true, install_dir: get_option('libexecdir') / 'traced')
