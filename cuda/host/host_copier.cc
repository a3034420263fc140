#include "cuda/host/host_copier.h"

#include <sys/mman.h>

#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "native/cpu/runtime/machine.h"

namespace batchlin::cuda {
namespace {

// These fill the memory bus.
constexpr int kMostThreads = 12;
// A piece takes less time than waking the threads does, so they stay awake from one to the next.
constexpr std::chrono::microseconds kSpin{600};
constexpr size_t kShareBytes = 64 * 1024;
constexpr double kBytesPerCycle = 2;
constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;

// Past the cache where it can, which spares reading each line before it is written.
void writeZeros(std::byte* to, size_t bytes) {
#ifdef __x86_64__
  constexpr size_t kLine = 64;
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(to) % kLine, bytes);
  std::memset(to, 0, head);
  for (to += head, bytes -= head; bytes >= kLine; to += kLine, bytes -= kLine) {
    for (int i = 0; i < 4; ++i) _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, __m128i{});
  }
#endif
  std::memset(to, 0, bytes);
}

// Such writes are not ordered with later ones.
void finishWrites() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace

// Some cores are left for the event loop.
HostCopier::HostCopier() : pool_(std::clamp(cpu::usableCores() * 3 / 4, 1, kMostThreads), kSpin) {}

template <class Visit>
void HostCopier::forRanges(size_t bytes, size_t step, Visit visit) {
  const int64_t count = (bytes + step - 1) / step;
  pool_.forEach(count, pool_.widthFor(count, bytes / kBytesPerCycle), [&](int64_t index, int) {
    visit(ByteRange{index * step, std::min((index + 1) * step, bytes)});
    finishWrites();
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
    writeZeros(to + at + (piece.region == Region::Lower ? moved.end : 0),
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
