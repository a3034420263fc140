// A cuBLASLt that can only be loaded. Its version is that of the variable FAKE_CUBLAS_LT.
#include <cstddef>
#include <cstdlib>

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED size_t cublasLtGetVersion() { return std::atoi(std::getenv("FAKE_CUBLAS_LT")); }

#define REFUSING(name) \
  EXPORTED int cublasLt##name() { return 1; }

// clang-format off
REFUSING(GetStatusName) REFUSING(Create) REFUSING(Destroy) REFUSING(MatmulDescCreate)
REFUSING(MatmulDescSetAttribute) REFUSING(MatmulDescDestroy) REFUSING(MatrixLayoutCreate)
REFUSING(MatrixLayoutDestroy) REFUSING(MatmulPreferenceCreate) REFUSING(MatmulPreferenceSetAttribute)
REFUSING(MatmulPreferenceDestroy) REFUSING(MatmulAlgoGetHeuristic) REFUSING(Matmul)
REFUSING(MatmulAlgoConfigGetAttribute)
