project(
  'tflite-py',
  'c',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['c_std=gnu11', 'buildtype=release', 'b_ndebug=if-release'],
)

py = import('python').find_installation(pure: false)

if host_machine.endian() != 'little'
  error('tflite-py needs a little-endian CPU')
endif

install_subdir(
  'tflite_py',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__'],
)
subdir('cython')
