prefix = get_option('prefix')
private_programs = get_option('libexecdir') / 'traced'

unit_values = {
  'bindir': prefix / get_option('bindir'),
  'libexecdir': prefix / private_programs,
  'hardening': fs.read('systemd/hardening.conf').strip(),
}
foreach unit : ['traced-collector.service', 'traced-export@.service', 'traced-privileged.service', 'traced-metrics@.service',
                'traced-push@.service']
  configure_file(input: 'systemd' / unit + '.in', output: unit, configuration: unit_values,
                 install_dir: 'lib/systemd/system')
endforeach
install_data('systemd/traced-collector.socket', install_dir: 'lib/systemd/system')
install_data('systemd/traced.sysusers', rename: 'traced.conf', install_dir: 'lib/sysusers.d')
install_data('systemd/export-unit', install_dir: private_programs, install_mode: 'rwxr-xr-x')
install_data('prometheus/alerts.yml', install_dir: get_option('datadir') / 'traced/prometheus')

install_data('completion/tracedctl.bash', rename: 'tracedctl',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/tracedctl.zsh', rename: '_tracedctl',
             install_dir: get_option('datadir') / 'zsh/site-functions')

# The pages quote tracedctl's --help, so a cross build that cannot run it goes without them.
if meson.can_run_host_binaries()
  foreach page : ['tracedctl.1', 'traced.3', 'traced-sessions.5', 'traced-collector.8']
    custom_target(page, input: 'man' / page + '.in', output: page, capture: true,
                  command: [find_program('man/fill_page.py'), tracedctl, '@INPUT@'],
                  install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
  endforeach
endif
