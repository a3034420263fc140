// One run of a stream: uploads, work and downloads overlap, each on a CUDA stream of its own.
//
// The device's thread polls all three. Between polls it leads the host's threads in staging
// pageable memory, and in writing the zeros of a triangle that never cross the link.
#pragma once

#include <exception>
#include <vector>

#include "cuda/host/link.h"

namespace batchlin::cuda {

class Pipeline {
 public:
  // [slot][lane]: device memory for a chunk. Chunks take the slots in turn, and work in place.
  using Slots = std::vector<std::vector<std::byte*>>;

  // A short list of numbers, such as `info`, comes down in one piece after the last chunk, as a
  // copy of any size holds the link for some microseconds. Every slot names the same memory for all
  // of it.
  static bool comesAtOnce(const Lane& lane, int64_t items);

  // Starts at item `done`. If the work runs out of memory, the chunks before it still reach the
  // host, and `done` moves past them. No later item's input has then been overwritten.
  Pipeline(Link& link, const StreamParams& params, int64_t chunkItems, Slots slots, int64_t& done);
  ~Pipeline();

  void run();

 private:
  // Walks the pieces of the lanes that go one way, chunk by chunk.
  struct Cursor {
    int64_t chunk = 0;
    size_t lane = 0;
    size_t offset = 0;  // In the lane's share of the chunk.

    bool atStart() const { return lane == 0 && offset == 0; }
  };
  enum class Way { Up, Down };

  struct HostSide {
    bool fromPinned, toPinned;
    size_t touched;  // Bytes of a fresh result whose pages exist.
  };

  int64_t firstOf(int64_t chunk) const;
  bool nextPiece(Cursor& cursor, Way way, Piece& piece) const;
  std::byte* onDevice(const Cursor& cursor, const Piece& piece) const;
  std::byte* onHost(size_t lane, const Piece& piece);

  // Each takes one step if it can, and says whether it did.
  bool retire();
  bool upload();
  bool download();
  bool downloadAtOnce();
  bool zero();
  void startDownload(size_t lane, const Piece& piece, const std::byte* from);
  void work(int64_t chunk);

  void order(cudaStream_t earlier, cudaStream_t later);
  double progress() const;

  Link& link_;
  const StreamParams& params_;
  const int64_t first_, chunkItems_;
  const Slots slots_;
  int64_t& done_;
  const Watch watch_;
  int64_t chunks_;
  std::vector<HostSide> hosts_;
  Cursor uploads_, downloads_, zeros_;
  size_t lanesAtOnce_ = 0;  // How many downloadAtOnce has looked at.
  double bytesToMove_ = 0, bytesMoved_ = 0;
  std::exception_ptr shortage_;
};

}  // namespace batchlin::cuda
