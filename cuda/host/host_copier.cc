#include "cuda/host/host_copier.h"

#include <sys/mman.h>

#include <cstring>

#include "cuda/host/streaming.h"
#include "native/cpu/runtime/machine.h"

namespace batchlin::cuda {
namespace {

// These fill the memory bus.
constexpr int kMostThreads = 12;
// A piece takes less time than waking the threads does, so they stay awake from one to the next.
constexpr std::chrono::microseconds kSpin{600};
constexpr size_t kShareBytes = 32 * 1024;
constexpr double kBytesPerCycle = 2;
constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
// Of reads, as the processor's own guesses stop at each page and at each row's gap.
constexpr size_t kPrefetchBytes = 1024;

}  // namespace

// Some cores are left for the event loop, and for the threads that collect its garbage.
HostCopier::HostCopier() : pool_(std::clamp(cpu::usableCores() * 3 / 4, 1, kMostThreads), kSpin) {}

template <class Visit>
void HostCopier::forRanges(size_t bytes, size_t step, Visit visit) {
  const int64_t count = (bytes + step - 1) / step;
  pool_.forEach(count, pool_.widthFor(count, bytes / kBytesPerCycle), [&](int64_t index, int) {
    visit(ByteRange{index * step, std::min((index + 1) * step, bytes)});
    streaming::finish();
  });
}

// Calls visit(offset of the row, its bytes that move).
template <class Visit>
void HostCopier::forRows(const Piece& piece, Visit visit) {
  const size_t step = std::max<size_t>(kShareBytes / piece.rowBytes, 1) * piece.rowBytes;
  forRanges(piece.bytes, step, [&](ByteRange range) {
    const size_t element = piece.rowBytes / piece.order;
    size_t diagonal = (piece.firstRow + range.begin / piece.rowBytes) % piece.order * element;
    for (size_t at = range.begin; at < range.end; at += piece.rowBytes) {
      visit(at, piece.moved(diagonal));
      diagonal += element;
      if (diagonal == piece.rowBytes) diagonal = 0;
    }
  });
}

void HostCopier::copy(const Piece& piece, std::byte* to, const std::byte* from, Rest rest) {
  if (piece.region == Region::Whole) {
    // So little is quicker through the cache than past it.
    if (piece.bytes <= kShareBytes) return void(std::memcpy(to, from, piece.bytes));
    return forRanges(piece.bytes, kShareBytes, [&](ByteRange range) {
      streaming::copy(to + range.begin, from + range.begin, range.size(), kPrefetchBytes);
    });
  }
  // Whole rows ahead, where those are short, so that nothing is fetched from the gaps.
  const size_t rowBytes = piece.rowBytes;
  const size_t ahead =
      rowBytes > kPage ? kPrefetchBytes : (kPrefetchBytes / rowBytes + 1) * rowBytes;
  forRows(piece, [&](size_t at, ByteRange moved) {
    const bool zeros = rest == Rest::Zeros;
    if (zeros) streaming::zero(to + at, moved.begin);
    streaming::copy(to + at + moved.begin, from + at + moved.begin, moved.size(), ahead);
    if (zeros) streaming::zero(to + at + moved.end, piece.rowBytes - moved.end);
  });
}

void HostCopier::zeroUnmoved(const Piece& piece, std::byte* to) {
  if (piece.region == Region::Whole) return;
  forRows(piece, [&](size_t at, ByteRange moved) {
    streaming::zero(to + at, moved.begin);
    streaming::zero(to + at + moved.end, piece.rowBytes - moved.end);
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
