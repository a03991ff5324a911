# What is installed beside the binary.

data = get_option('datadir')
install_data('completions/stethos.bash', rename: 'stethos', install_dir: data / 'bash-completion/completions')
install_data('completions/_stethos', install_dir: data / 'zsh/vendor-completions')
install_data('completions/stethos.fish', install_dir: data / 'fish/vendor_completions.d')
install_data('../README.md', '../LICENSE', install_dir: data / 'doc/stethos')
install_subdir('../docs', install_dir: data / 'doc/stethos')

if meson.can_run_host_binaries()
  custom_target(
    output: 'man1',
    command: [stethos, 'manual', '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir'),
  )
endif

# The names of src/commands/cli/guise.c, in a directory that a user may put on PATH.
guises = [
  'perf',
  'operf',
  'opreport',
  'opannotate',
  'ocount',
  'stackcollapse-perf.pl',
  'flamegraph.pl',
  'difffolded.pl',
  'trace2heatmap.pl',
]
foreach name : guises
  install_symlink(name, install_dir: 'libexec/stethos', pointing_to: '../..' / get_option('bindir') / 'stethos')
endforeach
