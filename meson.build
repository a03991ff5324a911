project(
  'stethos',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTETHOS_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', # callbacks have the parameters their caller gives them
  '-Wno-missing-field-initializers', # what an initialiser leaves out is meant to be zero
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

libraries = [
  dependency('threads'),
  dependency('libelf'),
  dependency('libdw'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('zlib'),
  cc.find_library('deflate'), # zlib streams; this inflates whole debug sections faster
  cc.find_library('unistring'),
  dependency('libbpf', include_type: 'system'),
  dependency('libxxhash').partial_dependency(compile_args: true), # used inline
  dependency('dl'),
  cc.find_library('iberty'),
  cc.find_library('m'),
]

# These are opened with dlopen() by the commands that need them.
foreach header : [
  'perfmon/pfmlib_perf_event.h', 'elfutils/debuginfod.h', 'capstone/capstone.h', 'curses.h',
  'Zydis/Zydis.h', 'sqlite3.h', 'jansson.h', 'curl/curl.h',
]
  cc.has_header(header, required: true)
endforeach

# Files that travel inside the binary. For an asset `flame.js`, `#include "flame.js.h"` defines
# `static const char flame_js[]`, its bytes and a NUL. A BPF program `stack.bpf.c` is compiled
# first, and `#include "stack.bpf.h"` defines `stack_bpf`, of `sizeof stack_bpf - 1` bytes.
found = run_command(
  'find', 'src', '-name', '*.js', '-o', '-name', '*.css', '-o', '-name', '*.html',
  check: true,
)
assets = found.stdout().split()
bpf_programs = run_command('find', 'src', '-name', '*.bpf.c', check: true).stdout().split()

# BPF has no system headers of its own: borrow those of the machine the binary is for.
bpf_compiler = [
  find_program('clang', native: true),
  ['-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Wno-unused-parameter'],
  get_option('werror') ? '-Werror' : [],
  '-D__TARGET_ARCH_' + {'x86_64': 'x86', 'aarch64': 'arm64'}[host_machine.cpu_family()],
  '-I' + meson.current_source_dir() / 'src',
]
foreach line : run_command(cc, '-xc', '-E', '-Wp,-v', '/dev/null', check: true).stderr().split('\n')
  if line.startswith(' /')
    bpf_compiler += ['-idirafter', line.strip()]
  endif
endforeach
foreach program : bpf_programs
  assets += custom_target(
    input: program,
    output: '@BASENAME@',
    depfile: '@BASENAME@.d',
    command: [bpf_compiler, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach

# The library that `heap` preloads takes none of the build's flags, so no sanitizer gets into it.
# It is linked with no C library, so that it asks for no version of one.
assets += custom_target(
  input: 'src/capture/heap/interposer.preload.c',
  output: '@BASENAME@',
  depfile: '@BASENAME@.d',
  command: [
    cc.cmd_array(),
    ['-std=gnu17', '-D_GNU_SOURCE', '-U_FORTIFY_SOURCE', '-I' + meson.current_source_dir() / 'src'],
    ['-O2', '-Wall', '-Wextra', '-Wno-unused-parameter', '-Wno-missing-field-initializers'],
    get_option('werror') ? '-Werror' : [],
    ['-fPIC', '-fno-plt', '-fvisibility=hidden', '-fno-builtin', '-fno-stack-protector'],
    host_machine.cpu_family() == 'aarch64' ? '-mno-outline-atomics' : [],
    ['-fasynchronous-unwind-tables', '-fsemantic-interposition'],
    ['-shared', '-nostdlib', '-Wl,-z,now,--build-id,--no-as-needed', '-l:libdl.so.2'],
    ['-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

embed = find_program('tools/embed.py')
embedded = []
foreach asset : assets
  embedded += custom_target(
    input: asset,
    output: '@PLAINNAME@.h',
    command: [embed, '@INPUT@', '@OUTPUT@'],
  )
endforeach

headers = include_directories('src')
found = run_command(
  'find', 'src', '-name', '*.c', '-not', '-name', '*.*.c', '-not', '-path', 'src/commands/*',
  check: true,
)
engine = static_library(
  'engine',
  found.stdout().split(),
  embedded,
  include_directories: headers,
  dependencies: libraries,
)
found = run_command('find', 'src/commands', '-name', '*.c', '-not', '-name', 'main.c', check: true)
commands = static_library(
  'commands',
  found.stdout().split(),
  embedded,
  include_directories: headers,
  dependencies: libraries,
)
program = declare_dependency(
  include_directories: headers,
  link_whole: commands, # nothing refers to them: each enters itself in a table
  link_with: engine,
  dependencies: libraries,
)
stethos = executable('stethos', 'src/commands/main.c', dependencies: program, install: true)

executable('replay-rings', 'bench/replay_rings.c', dependencies: program, build_by_default: false)

subdir('packaging')
subdir('tests/unit')
if cc.get_id() == 'clang' and get_option('b_sanitize').contains('address')
  executable('fuzz', 'tests/fuzz/fuzz.c', dependencies: program, link_args: '-fsanitize=fuzzer')
  foreach name : ['runtimes', 'backends']
    executable(
      'fuzz-' + name,
      'tests/fuzz' / name + '.c',
      dependencies: program,
      link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif
