// A libcuda.so.1 of CUDA 11.4. The runtime asks a driver for its version before anything else.

extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}
