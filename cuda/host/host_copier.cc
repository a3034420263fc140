#include "cuda/host/host_copier.h"

#include <sys/mman.h>

#include <cstring>

#include "native/cpu/machine.h"

namespace batchlin::cuda {
namespace {

// These fill the memory bus.
constexpr int kMostThreads = 12;
constexpr size_t kShareBytes = 64 * 1024;
constexpr double kBytesPerCycle = 2;
constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

HostCopier::HostCopier() : pool_(std::min(cpu::chooseThreads(0), kMostThreads)) {}

template <class Visit>
void HostCopier::forRanges(size_t bytes, size_t step, Visit visit) {
  const int64_t count = (bytes + step - 1) / step;
  pool_.forEach(count, pool_.widthFor(count, bytes / kBytesPerCycle), [&](int64_t index, int) {
    visit(ByteRange{index * step, std::min((index + 1) * step, bytes)});
  });
}

// Calls visit(offset of the row, its bytes that move).
template <class Visit>
void HostCopier::forRows(const Piece& piece, Visit visit) {
  const size_t step = std::max<size_t>(kShareBytes / piece.rowBytes, 1) * piece.rowBytes;
  forRanges(piece.bytes, step, [&](ByteRange range) {
    for (size_t at = range.begin; at < range.end;) {
      const int64_t row = at / piece.rowBytes % piece.rows;
      const int64_t rows = std::min(piece.bandRows - row % piece.bandRows, piece.rows - row);
      const ByteRange moved = piece.moved(row);
      for (const size_t end = std::min(range.end, at + rows * piece.rowBytes); at < end;
           at += piece.rowBytes) {
        visit(at, moved);
      }
    }
  });
}

void HostCopier::copyMoved(const Piece& piece, std::byte* to, const std::byte* from) {
  const auto copy = [&](size_t at, ByteRange range) {
    std::memcpy(to + at + range.begin, from + at + range.begin, range.size());
  };
  if (piece.region != Region::Whole) return forRows(piece, copy);
  forRanges(piece.bytes, kShareBytes, [&](ByteRange range) { copy(0, range); });
}

void HostCopier::zeroUnmoved(const Piece& piece, std::byte* to) {
  if (piece.region == Region::Whole) return;
  forRows(piece, [&](size_t at, ByteRange moved) {
    std::memset(to + at + (piece.region == Region::Lower ? moved.end : 0), 0,
                piece.rowBytes - moved.size());
  });
}

void HostCopier::touch(std::byte* memory, size_t bytes) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % kPage;
  if (bytes >= skipped + kHugePage) {
    madvise(memory + skipped, (bytes - skipped) / kPage * kPage, MADV_HUGEPAGE);
  }
  // A huge page to each thread, because threads that fault on the same one each clear a copy.
  const size_t lead = reinterpret_cast<uintptr_t>(memory) % kHugePage;
  forRanges(lead + bytes, kHugePage, [&](ByteRange range) {
    const size_t begin = std::max(range.begin, lead) - lead;
    const size_t end = range.end - lead;
    for (size_t at = begin; at < end; at += kPage) {
      *static_cast<volatile std::byte*>(memory + at) = std::byte{0};
    }
  });
}

}  // namespace batchlin::cuda
