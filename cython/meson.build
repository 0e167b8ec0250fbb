cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)

targets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  targets += {'avx2': ['-mavx2', '-mfma'], 'avx512': ['-mfma', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']}
elif host_machine.cpu_family() == 'aarch64'
  targets += {'neon': [], 'neondot': ['-march=armv8.2-a+dotprod']}
endif

kernels = [
  'blockwise.pyx',
  'convolution.pyx',
  'copying.pyx',
  'depthwise_bytes.pyx',
  'depthwise_floats.pyx',
  'formula.pyx',
  'fourier.pyx',
  'indexing.pyx',
  'instructions.pyx.tp',
  'matrix_vector.pyx',
  'ordering.pyx',
  'packing.pyx',
  'pooling.pyx',
  'randomness.pyx',
  'reduction.pyx',
  'resizing.pyx',
  'scaling.pyx',
  'softmax.pyx',
  'suppression.pyx',
  'wide_instructions.pyx.tp',
]

cythonize = [
  find_program('cython'),
  '-3',
  '--depfile',
  '--include-dir', meson.current_source_dir(),
  '--directive', 'auto_pickle=False,binding=False,boundscheck=False,cdivision=True,wraparound=False',
]

# A fused multiply-add happens only where a kernel asks for one, so that rounding is the same everywhere.
c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing', '-fwrapv']

# Tile sizes reach the loops as constant arguments of inline functions. The loops must then unroll
# completely for the tile to stay in registers, and loads must not be hoisted until it spills.
# Other functions stay apart, which eases register allocation, and no loop is to become a memset.
kernel_args = ['-DCYTHON_INLINE=inline __attribute__((always_inline))', '-fno-tree-slp-vectorize', '-Wno-attributes']
if cc.get_id() == 'gcc'
  kernel_args += [
    '--param=max-completely-peel-times=24',
    '--param=max-completely-peeled-insns=4000',
    '-fno-schedule-insns',
    '-fno-inline-functions',
    '-fno-inline-functions-called-once',
    '-fno-tree-loop-distribute-patterns',
  ]
else
  kernel_args += ['-mllvm', '-unroll-threshold=4000']
endif

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
numpy_args = ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION']

build_python = meson.is_cross_build() ? find_program('python3', native: true) : py

sources = {'runtime.pyx': 'runtime', 'walker.pyx': 'format'}
foreach file : kernels
  sources += {file: 'kernels'}
endforeach

foreach file, folder : sources
  name = file.split('.')[0]
  source = folder / file
  if file.endswith('.tp')
    source = custom_target(
      name + '.pyx',
      input: source,
      output: name + '.pyx',
      command: [build_python, files('../tools/expand_template.py'), '@INPUT@', '@OUTPUT@'],
    )
  endif
  generated = custom_target(
    name + '.c',
    input: source,
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [cythonize, '--module-name', 'tflite_py._native.' + name, '@INPUT@', '--output-file', '@OUTPUT@'],
  )

  # A kernel's one C file is compiled for each target, as the module <name>_<target>.
  variants = {name: numpy_args}
  if folder == 'kernels'
    variants = {}
    foreach target, flags : targets
      module = name + '_' + target
      variants += {module: [kernel_args, flags, '-DTFLITE_PY_TARGET_' + target, f'-DPyInit_@name@=PyInit_@module@']}
    endforeach
  endif

  foreach module, flags : variants
    py.extension_module(
      module,
      generated,
      c_args: c_args + flags,
      include_directories: '.',
      dependencies: libm,
      subdir: 'tflite_py/_native',
      install: true,
    )
  endforeach
endforeach
