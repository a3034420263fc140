#include "cuda/host/pipeline.h"

#include <chrono>
#include <thread>

#include "native/core/error.h"

namespace batchlin::cuda {
namespace {

using Clock = std::chrono::steady_clock;
using Rest = HostCopier::Rest;

// A longer wait is for a large matrix's work, and not worth a core.
constexpr auto kLongestSpin = std::chrono::milliseconds(2);
constexpr auto kNap = std::chrono::microseconds(50);
// A huge page or more for each thread.
constexpr size_t kTouchBytes = size_t{48} << 20;
constexpr size_t kMostBytesAtOnce = 128 * 1024;
// The share of the progress that the work of a lone chunk stands for.
constexpr double kLoneWork = 1.0 / 3;

void record(cudaEvent_t event, cudaStream_t stream) {
  check(cudaEventRecord(event, stream), "ordering copies and work");
}

void await(cudaEvent_t event, cudaStream_t stream) {
  check(cudaStreamWaitEvent(stream, event), "ordering copies and work");
}

}  // namespace

bool Pipeline::comesAtOnce(const Lane& lane, int64_t items) {
  return !lane.from && lane.itemBytes <= sizeof(double) &&
         items * lane.itemBytes <= kMostBytesAtOnce;
}

Pipeline::Pipeline(Link& link, const StreamParams& params, int64_t chunkItems, Slots slots,
                   int64_t& done)
    : link_(link),
      params_(params),
      first_(done),
      chunkItems_(chunkItems),
      slots_(std::move(slots)),
      done_(done),
      watch_(params.watch.part(static_cast<double>(done) / params.items, 1)),
      chunks_((params.items - done + chunkItems - 1) / chunkItems) {
  for (const Lane& lane : params.lanes) {
    const size_t bytes = params.items * lane.itemBytes;
    const bool toPinned = lane.to && isPinned(lane.to, bytes);
    const bool untouched = lane.fresh && !toPinned && lane.to != lane.from;
    hosts_.push_back({lane.from && isPinned(lane.from, bytes), toPinned,
                      untouched ? first_ * lane.itemBytes : bytes});
    bytesToMove_ += (params.items - first_) * lane.itemBytes * (!!lane.from + !!lane.to);
  }
  link_.busy_ = true;
}

Pipeline::~Pipeline() {
  link_.up_.drain();
  link_.down_.drain();
  link_.busy_ = false;
}

void Pipeline::run() {
  // Work that was queued earlier may still be using the slots.
  order(link_.context_.stream, link_.up_.stream());
  auto lastStep = Clock::now();
  while (zeros_.chunk < chunks_ || lanesAtOnce_ < params_.lanes.size() || !link_.up_.empty() ||
         !link_.down_.empty()) {
    watch_.reach(progress());
    // Keeping both directions busy comes first; zeros fill the pauses.
    const bool downloaded = download() || downloadAtOnce();
    const bool uploaded = upload();
    if (retire() || downloaded || uploaded || zero()) {
      lastStep = Clock::now();
    } else if (Clock::now() - lastStep > kLongestSpin) {
      std::this_thread::sleep_for(kNap);
    }
  }
  done_ = firstOf(chunks_);
  if (shortage_) std::rethrow_exception(shortage_);
}

int64_t Pipeline::firstOf(int64_t chunk) const {
  return std::min(first_ + chunk * chunkItems_, params_.items);
}

// Leaves the cursor's lane on the piece. At the end of a chunk it gives none, and moves to the
// next.
bool Pipeline::nextPiece(Cursor& cursor, Way way, Piece& piece) const {
  for (; cursor.lane < params_.lanes.size(); ++cursor.lane, cursor.offset = 0) {
    const Lane& lane = params_.lanes[cursor.lane];
    const size_t at = firstOf(cursor.chunk) * lane.itemBytes + cursor.offset;
    const size_t end = firstOf(cursor.chunk + 1) * lane.itemBytes;
    if (at == end || (way == Way::Up ? !lane.from : !lane.to)) continue;
    if (comesAtOnce(lane, params_.items)) continue;
    const HostSide& host = hosts_[cursor.lane];
    piece = pieceAt(lane, at, end, way == Way::Up ? host.fromPinned : host.toPinned);
    cursor.offset += piece.bytes;
    return true;
  }
  cursor = {cursor.chunk + 1};
  return false;
}

std::byte* Pipeline::onDevice(const Cursor& cursor, const Piece& piece) const {
  return slots_[cursor.chunk % slots_.size()][cursor.lane] + (cursor.offset - piece.bytes);
}

// Where a piece of a result goes, with its pages in place.
std::byte* Pipeline::onHost(size_t index, const Piece& piece) {
  const Lane& lane = params_.lanes[index];
  auto* const to = static_cast<std::byte*>(lane.to);
  size_t& touched = hosts_[index].touched;
  while (touched < piece.offset + piece.bytes) {
    const size_t bytes = std::min(kTouchBytes, params_.items * lane.itemBytes - touched);
    link_.copier_.touch(to + touched, bytes);
    touched += bytes;
  }
  return to + piece.offset;
}

bool Pipeline::retire() {
  bool any = false;
  for (Channel* channel : {&link_.up_, &link_.down_}) {
    const Channel::Copy* const copy = channel->ended();
    if (!copy) continue;
    if (copy->unstageTo) {
      link_.copier_.copy(copy->piece, copy->unstageTo, channel->oldestStaging(), Rest::Zeros);
    }
    bytesMoved_ += copy->piece.bytes;
    channel->retire();
    any = true;
  }
  return any;
}

bool Pipeline::upload() {
  Channel& channel = link_.up_;
  const int64_t chunk = uploads_.chunk;
  const int64_t slots = slots_.size();
  if (chunk >= chunks_ || chunk - slots >= downloads_.chunk || channel.full()) return false;
  if (uploads_.atStart() && chunk >= slots)
    await(link_.slotEvents_[chunk % slots].emptied.get(), channel.stream());

  Piece piece;
  if (!nextPiece(uploads_, Way::Up, piece)) {
    work(chunk);
    return true;
  }
  const auto* from =
      static_cast<const std::byte*>(params_.lanes[uploads_.lane].from) + piece.offset;
  if (!hosts_[uploads_.lane].fromPinned) {
    link_.copier_.copy(piece, channel.nextStaging(), from, Rest::Untouched);
    from = channel.nextStaging();
  }
  channel.start({piece}, onDevice(uploads_, piece), from);
  return true;
}

void Pipeline::work(int64_t chunk) {
  const size_t slot = chunk % slots_.size();
  std::vector<LaneChunk> lanes;
  for (const Lane& lane : params_.lanes) {
    std::byte* memory = slots_[slot][lanes.size()];
    if (comesAtOnce(lane, params_.items)) memory += firstOf(chunk) * lane.itemBytes;
    lanes.push_back({memory, memory});
  }
  order(link_.up_.stream(), link_.context_.stream);
  try {
    params_.run(lanes, firstOf(chunk + 1) - firstOf(chunk),
                chunks_ == 1 ? watch_.part(0.5 - kLoneWork / 2, 0.5 + kLoneWork / 2) : Watch());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    shortage_ = std::current_exception();
    chunks_ = chunk;
  }
  record(link_.slotEvents_[slot].worked.get(), link_.context_.stream);
}

bool Pipeline::download() {
  Channel& channel = link_.down_;
  const int64_t chunk = downloads_.chunk;
  const size_t slot = chunk % slots_.size();
  if (chunk >= std::min(uploads_.chunk, chunks_) || channel.full()) return false;
  if (downloads_.atStart()) await(link_.slotEvents_[slot].worked.get(), channel.stream());

  Piece piece;
  if (!nextPiece(downloads_, Way::Down, piece)) {
    record(link_.slotEvents_[slot].emptied.get(), channel.stream());
    return true;
  }
  startDownload(downloads_.lane, piece, onDevice(downloads_, piece));
  return true;
}

// The channel has waited for the last chunk's work by now.
bool Pipeline::downloadAtOnce() {
  if (downloads_.chunk < chunks_ || lanesAtOnce_ == params_.lanes.size() || link_.down_.full()) {
    return false;
  }
  const size_t index = lanesAtOnce_++;
  const Lane& lane = params_.lanes[index];
  const Piece piece{first_ * lane.itemBytes, (firstOf(chunks_) - first_) * lane.itemBytes};
  if (piece.bytes > 0 && comesAtOnce(lane, params_.items)) {
    startDownload(index, piece, slots_[0][index] + piece.offset);
  }
  return true;
}

void Pipeline::startDownload(size_t lane, const Piece& piece, const std::byte* from) {
  Channel& channel = link_.down_;
  std::byte* const to = onHost(lane, piece);
  const bool direct = hosts_[lane].toPinned;
  channel.start({piece, direct ? nullptr : to}, direct ? to : channel.nextStaging(), from);
}

bool Pipeline::zero() {
  // In place, a chunk's input stays whole until its work has been queued.
  const auto inPlace = [](const Lane& lane) { return lane.to && lane.to == lane.from; };
  if (zeros_.chunk >= chunks_) return false;
  if (zeros_.chunk >= uploads_.chunk && std::ranges::any_of(params_.lanes, inPlace)) return false;
  Piece piece;
  // A staged piece gets its zeros as it is unstaged.
  if (nextPiece(zeros_, Way::Down, piece) && hosts_[zeros_.lane].toPinned) {
    link_.copier_.zeroUnmoved(piece, onHost(zeros_.lane, piece));
  }
  return true;
}

void Pipeline::order(cudaStream_t earlier, cudaStream_t later) {
  record(link_.handOver_.get(), earlier);
  await(link_.handOver_.get(), later);
}

double Pipeline::progress() const {
  const double moved = bytesMoved_ / bytesToMove_;
  if (chunks_ > 1) return moved;
  return (1 - kLoneWork) * moved + (moved > 0.5 ? kLoneWork : 0);
}

}  // namespace batchlin::cuda
