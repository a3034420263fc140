# The compiler of the prebuilt binary for Arm64, which has no CUDA.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-aarch64=2.28
  - gxx_linux-aarch64=13
