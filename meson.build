project(
  'stethos',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTETHOS_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', # callbacks have the parameters their caller gives them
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
  dependency('libtraceevent', include_type: 'system'),
  dependency('libxxhash').partial_dependency(compile_args: true), # used inline
  cc.find_library('iberty'),
  cc.find_library('m'),
]

headers = include_directories('src')
found = run_command('find', 'src', '-name', '*.c', '-not', '-path', 'src/commands/*', check: true)
engine = static_library(
  'engine',
  found.stdout().split(),
  include_directories: headers,
  dependencies: libraries,
)
found = run_command('find', 'src/commands', '-name', '*.c', check: true)
executable(
  'stethos',
  found.stdout().split(),
  include_directories: headers,
  link_with: engine,
  dependencies: libraries,
  install: true,
)

subdir('tests/unit')
