// The quick way from one thread block to the next on the chain of diagonal tiles.
//
// A flag takes three trips through L2: the fence, the flag, and the data. Mail takes one, as its
// reader polls the data itself, until no word is blank. Each word is written once.
#pragma once

#include "cuda/cholesky/tile_records.cuh"

namespace batchlin::cuda {

class MailPart {
 public:
  // A blank is a NaN as a float and as two halves, and so is what it is changed to.
  __device__ void send(const Part& part) {
    const auto filled = [](uint32_t word) { return min(word, kBlankMail - 1); };
    asm volatile("st.relaxed.gpu.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(lanes_ + laneId()),
                 "r"(filled(part.x)), "r"(filled(part.y)), "r"(filled(part.z)), "r"(filled(part.w))
                 : "memory");
  }

  __device__ Part look() const {
    Part part;
    asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(part.x), "=r"(part.y), "=r"(part.z), "=r"(part.w)
                 : "l"(lanes_ + laneId())
                 : "memory");
    return part;
  }

 private:
  Part lanes_[kWarpSize];
};

// A whole warp waits for a run of parts.
template <int Count>
__device__ __forceinline__ void receive(const MailPart* mail, Part (&parts)[Count]) {
  uint32_t highest;
  do {
    highest = 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) parts[i] = mail[i].look();
#pragma unroll
    for (const Part& p : parts) highest = max(max(max(highest, p.x), p.y), max(p.z, p.w));
  } while (__any_sync(kAllLanes, highest == kBlankMail));
}

// A StoredPart in shared memory, as the 16 bytes that a lane sends or receives.
__device__ __forceinline__ Part& ownWords(StoredPart& part) {
  return reinterpret_cast<Part*>(part.words)[laneId()];
}

// What a tile column ends with. All that comes earlier has time to go by flags.
constexpr int kFirstMailedRecord = 5;
constexpr int kMostMailedSlices = 4;
// How many tiles below the diagonal take the records from the mail.
constexpr int kMailedRows = 2;

struct ColumnMail {
  // The diagonal tile's last records.
  MailPart records[partsBefore(kStrips) - partsBefore(kFirstMailedRecord)];
  // Of the tile below it: the parts of each strip's last blocks, and then the carry of its writer.
  MailPart strips[kStrips][kMostMailedSlices * kSplit + 1];

  __device__ MailPart* record(int place) {
    return records + (partsBefore(place) - partsBefore(kFirstMailedRecord));
  }
};

static_assert(sizeof(ColumnMail) == kMailBytes);

}  // namespace batchlin::cuda
