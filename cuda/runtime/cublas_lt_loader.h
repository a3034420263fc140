// Finds and loads cuBLASLt, once for the process. Any thread may call these.
#pragma once

#include <string>

namespace batchlin::cuda::lt {

struct Api;

struct Library {
  int version = 0;    // As 120103 for 12.1.3; 0 if no copy loads.
  std::string fault;  // Why the first copy that was found does not load, if no other does.
};

// The first copy that the driver can run, and that loads.
const Library& library();

// Its functions. Throws ErrorCode::Device if there is none.
const Api& api();

}  // namespace batchlin::cuda::lt
