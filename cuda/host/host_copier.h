// The host's share of a transfer, spread over threads: one alone moves a tenth of what the link
// does.
#pragma once

#include "cuda/host/pieces.h"
#include "native/cpu/runtime/pool.h"

namespace batchlin::cuda {

class HostCopier {
 public:
  HostCopier();

  // What becomes of the bytes of a piece that do not move.
  enum class Rest { Untouched, Zeros };

  // Pointers address the piece's first byte.
  void copy(const Piece& piece, std::byte* to, const std::byte* from, Rest rest);
  void zeroUnmoved(const Piece& piece, std::byte* to);

  // Makes the pages of new memory exist, as huge pages where the system allows. It writes to them.
  void touch(std::byte* memory, size_t bytes);

 private:
  template <class Visit>
  void forRanges(size_t bytes, size_t step, Visit visit);
  template <class Visit>
  void forRows(const Piece& piece, Visit visit);

  cpu::Pool pool_;
};

}  // namespace batchlin::cuda
