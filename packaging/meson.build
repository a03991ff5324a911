# What is installed beside the binary.

data = get_option('datadir')
install_data('completions/stethos.bash', rename: 'stethos', install_dir: data / 'bash-completion/completions')
install_data('completions/_stethos', install_dir: data / 'zsh/site-functions')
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

# The names of src/commands/cli/aliases.c, in a directory that a user may put on PATH.
aliases = [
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
foreach name : aliases
  install_symlink(name, install_dir: 'libexec/stethos', pointing_to: '../..' / get_option('bindir') / 'stethos')
endforeach

# The same objects with every library linked in, for a machine that has none of them.
zydis = custom_target(
  output: 'zydis.o',
  command: [find_program('static-zydis'), '@OUTPUT@', cc.cmd_array()],
)
executable(
  'stethos-portable',
  zydis,
  objects: [
    stethos.extract_all_objects(recursive: false),
    commands.extract_all_objects(recursive: false),
    engine.extract_all_objects(recursive: false),
  ],
  link_args: [
    ['-static', '-Wl,--gc-sections'],
    ['-Wl,--whole-archive', '-lpfm', '-lcapstone', '-lncursesw', '-Wl,--no-whole-archive'],
    ['-Wl,--undefined=tigetstr', '-Wl,--start-group', '-ltinfo', '-ldw', '-lelf', '-lbpf'],
    ['-lzstd', '-llzma', '-lbz2', '-lz', '-ldeflate', '-liberty', '-lunistring', '-lm'],
    '-Wl,--end-group',
    '-Wl,--no-fatal-warnings', # of getpwnam(), which reads /etc/passwd without other libraries
  ],
  build_by_default: false,
)
