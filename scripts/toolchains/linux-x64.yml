# The compilers of the prebuilt binary. glibc 2.28 is what Node.js 20's own builds need, and a
# CUDA 12 runtime runs on drivers from 525 on.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-64=2.28
  - gxx_linux-64=13
  - cuda-nvcc=12.9
  - cuda-cudart-static=12.9
  - cuda-cuobjdump=12.9
