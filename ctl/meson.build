ctl_sources = [
  'attach.c', 'automatic.c', 'calls.c', 'clear.c', 'cli.c', 'connection.c', 'daemon.c', 'delete.c', 'destination.c',
  'diff.c', 'doctor.c', 'explain.c', 'export.c', 'info.c', 'installation.c', 'json.c', 'launch.c', 'limits.c', 'list.c',
  'live.c', 'main.c', 'monitor.c', 'open.c', 'pause.c', 'private_daemon.c', 'process.c', 'ps.c', 'record.c',
  'recording.c', 'remote.c', 'report.c', 'resume.c', 'session_verb.c', 'snapshot.c', 'snapshot_folder.c',
  'snapshots.c', 'source.c', 'start.c', 'status.c', 'stop.c', 'symbols.c', 'tick_settings.c', 'ticks.c', 'top.c',
  'triggers.c',
  'calls/callers.c', 'calls/dwarf.c', 'calls/libraries.c', 'calls/log.c', 'calls/setup.c',
  'doctor/daemon.c', 'doctor/kernel.c', 'doctor/process.c',
  'kernel/binary.c', 'kernel/exits.c', 'kernel/frames.c', 'kernel/links.c', 'kernel/matches.c', 'kernel/perf.c', 'kernel/probes.c',
  'kernel/reach.c', 'kernel/setup.c', 'kernel/signature.c', 'kernel/targets.c',
  'view/calls.c', 'view/counters.c', 'view/difference.c', 'view/explanation_json.c', 'view/explanation_phrases.c',
  'view/explanation_text.c', 'view/flat.c', 'view/flight.c', 'view/session.c', 'view/table.c', 'view/terminal.c',
  'view/ticks.c', 'view/top.c', 'view/top_screen.c', 'view/tree.c', 'view/usd.c', 'view/view.c',
]
tracedctl = executable('tracedctl', ctl_sources, install: true,
                       c_args: ['-DLIBEXEC_FROM_BIN="@0@"'.format('..' / get_option('libexecdir')),
                                '-DLIB_FROM_BIN="@0@"'.format('..' / get_option('libdir')),
                                '-DDATA_FROM_BIN="@0@"'.format('..' / get_option('datadir'))],
                       dependencies: [export, libdw, libiberty, libsystemd, dependency('ncursesw')])

# What needs a library that is slow to load, and that most verbs do without.
capstone = dependency('capstone', include_type: 'system')
foreach name, needs : {'decoder': capstone, 'web_server': dependency('libmicrohttpd')}
  shared_module(name, 'modules' / name + '.c', name_prefix: '', include_directories: root_include,
                dependencies: [glib, needs], install: true, install_dir: get_option('libexecdir') / 'traced')
endforeach
