// Marks a function that both host and device code call.
#pragma once

#ifdef __CUDACC__
#define BATCHLIN_SHARED __host__ __device__
#else
#define BATCHLIN_SHARED
#endif
