// A tile's part in the factoring: see wave.h.
//
// Reads its part of [A | B] once, applies the band's earlier panels as they appear, and makes its
// own, each warp in turn. The last band writes R. A column's scale follows its greatest element so
// far, so nothing measures the matrix beforehand.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/wave_panel.cuh"

namespace batchlin::cuda {

template <class T, bool TensorCores>
class WaveFactoriser {
 public:
  __device__ WaveFactoriser(const FactorStep<T>& step, const WaveLaunch<T>& wave,
                            const WaveSeat<T>& seat, Panel<T, TensorCores> (&stages)[2])
      : step_(step),
        wave_(wave),
        seat_(seat),
        stages_(stages),
        above_(seat.headsFlag() - (wave.relay.strips + 1)) {}

  __device__ __forceinline__ void load() {
    const QrSource<T>& source = step_.source;
    const int top = seat_.band * kBandRows, first = top + Square<T>::row(0);
    strip_.hasLowerHalf = top + kBandRows / 2 < source.runs.rows;
    const int rows = source.runs.rowsOf(seat_.item) - first;
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const auto [start, stride] = source.column(seat_.item, columnOf(c));
      const T* at = start + first * stride;
      const int held = columnOf(c) < source.columns ? rows : 0;
#pragma unroll
      for (int i = 0; i < kBandSquares; ++i, at += kBlock * stride) {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          strip_.squares[i].at(r, c) = i * kBlock + r < held ? at[r * stride] : 0;
        }
      }
    }
  }

  __device__ __forceinline__ void clearUnderDiagonal() const {
#pragma unroll 1
    for (int i = 0; i < kBandSquares; ++i) {
      const int square = seat_.band * kBandSquares + i;
      if (square * kBlock >= step_.rRows) break;
      if (square > seat_.strip || square >= wave_.panels.count) storeR(square, Square<T>{});
    }
  }

  __device__ __forceinline__ void scale() {
    unsigned sizes[2] = {};
    forElements([&](T& x, int, int c) { sizes[c] = max(sizes[c], magnitudeOf(x)); });
    if (seat_.band > 0) above_.awaitPast(0);
    unsigned* const soFar = wave_.relay.magnitudes + Square<T>::column(0) +
                            (int64_t{seat_.item} * wave_.relay.strips + seat_.strip) * kBlock;
    T factors[2];
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const unsigned before = seat_.band > 0 ? soFar[c] : 0;
      unsigned size = max(sizes[c], before);
      size = max(size, __shfl_xor_sync(kAllLanes, size, 1));
      size = max(size, __shfl_xor_sync(kAllLanes, size, 2));
      const ColumnScale<T, kWaveSize> scale(size);
      factors[c] = scale.forward(), fromAbove_[c] = scale.from(ColumnScale<T, kWaveSize>(before));
      back_[c] = scale.back(step_.exponents != nullptr);
      if (quadLane() != 0) continue;
      if (!seat_.isLastBand) {
        soFar[c] = size;
      } else if (columnOf(c) < step_.source.columns) {
        if (step_.exponents) step_.exponentOf(seat_.item, columnOf(c)) = -scale.exponent();
        if (!scale.isFinite() && columnOf(c) < step_.source.n) wave_.relay.spoilt[seat_.item] = 1;
      }
    }
    forElements([&](T& x, int, int c) { x *= factors[c]; });
  }

  // Panels of other tiles are fetched a turn ahead, if they are known to be there.
  __device__ __forceinline__ void applyEarlierPanels() {
    const int foreign = min(seat_.firstStrip, seat_.end), end = min(seat_.strip, seat_.end);
    Count stored(seat_.bandFlags);
    bool isFetched = false;
#pragma unroll 1
    for (int p = 0; p < end; ++p) {
      if (p < foreign && !isFetched) {
        stored.awaitPast(p);
        fetch(p);
      }
      const int diagonal = seat_.diagonalOf(p);
      Square<T> heads = seat_.active && diagonal < 0 ? receive(p) : Square<T>{};
      awaitCopies();
      WaveBarrier::wait(wave_.stripsOfTile);
      isFetched = p + 1 < foreign && stored.isKnownToPass(p + 1);
      if (isFetched) fetch(p + 1);
      if (!seat_.active) continue;

      heads.forEach([&](T& x, int, int c) { x *= fromAbove_[c]; });
      strip_.template reflect<true>(stages_[p % 2], diagonal, heads);
      if (diagonal >= 0) heads = strip_.squareAt(diagonal);
      // The warp that is next to make a panel holds up all others.
      const bool isNext = p + 1 == seat_.strip && p + 1 < seat_.end;
      passOn(p, heads, isFetched ? p % kHeadsToAnnounce == 0 : !isNext);
    }
  }

  __device__ __forceinline__ void makePanel(PanelScratch<T>& scratch) {
    const int p = seat_.strip, diagonal = seat_.diagonalOf(p);
    Square<T> heads;
    if (diagonal < 0) {
      heads = receive(p);
      heads.forEach([&](T& x, int, int c) { x *= fromAbove_[c]; });
    } else {
      heads = strip_.squareAt(diagonal);
#pragma unroll
      for (int i = 0; i < kBandSquares; ++i) strip_.squares[i].takeIf(i <= diagonal, Square<T>{});
    }
    PanelMaker<T, TensorCores>(strip_.squares, heads, stages_[p % 2], scratch)
        .run(min(step_.count - p * kBlock, kBlock), diagonal);
    WaveBarrier::wait(wave_.stripsOfTile);

    if (wave_.keeps || seat_.firstStrip + wave_.stripsOfTile < wave_.relay.strips) {
      stages_[p % 2].storeTo(wave_.panels.at(seat_.item, seat_.band, p));
      Count::announce(seat_.bandFlags, p + 1);
    }
    passOn(p, heads, true);
#pragma unroll 1
    for (int later = p + 1; later < seat_.end; ++later) WaveBarrier::wait(wave_.stripsOfTile);
  }

 private:
  __device__ int columnOf(int c) const { return seat_.strip * kBlock + Square<T>::column(c); }

  template <class Visit>
  __device__ __forceinline__ void forElements(Visit visit) {
#pragma unroll
    for (int i = 0; i < kBandSquares; ++i) strip_.squares[i].forEach(visit);
  }

  __device__ __forceinline__ void fetch(int p) {
    stages_[p % 2].fetch(wave_.panels.at(seat_.item, seat_.band, p));
  }

  __device__ __forceinline__ Square<T> receive(int p) {
    above_.awaitPast(p);
    return seat_.receive(p);
  }

  __device__ __forceinline__ void passOn(int p, Square<T> heads, bool announces) const {
    if (!seat_.isLastBand) {
      seat_.send(p, heads);
      if (announces) Count::announce(seat_.headsFlag(), p + 1);
      return;
    }
    const Quad<T> taus = stages_[p % 2].tausOfRows();
    // 0 - x, unlike -x, leaves no negative zeros.
    heads.forEach([&](T& x, int r, int c) { x = (hasSignBit(taus.at[r]) ? 0 - x : x) * back_[c]; });
    storeR(p, heads);
  }

  __device__ __forceinline__ void storeR(int square, const Square<T>& x) const {
    x.store(step_.rOf(seat_.item), step_.rRows, step_.source.columns, square * kBlock,
            seat_.strip * kBlock);
  }

  const FactorStep<T>& step_;
  const WaveLaunch<T>& wave_;
  const WaveSeat<T> seat_;
  Panel<T, TensorCores> (&stages_)[2];
  Count above_;
  Strip<T, TensorCores> strip_;
  T fromAbove_[2], back_[2];
};

template <class T, bool TensorCores>
__global__ void __launch_bounds__(kWaveThreads<T>, 1)
    factorWaveKernel(const __grid_constant__ FactorStep<T> step,
                     const __grid_constant__ WaveLaunch<T> wave, unsigned* tickets) {
  __shared__ Panel<T, TensorCores> stages[2];
  __shared__ PanelScratch<T> scratch;
  const WaveOrder::Place place = drawTile(wave.order, tickets);
  if (!place.exists) return;
  const WaveSeat<T> seat(wave, place.item, place.band, place.tile);
  WaveFactoriser<T, TensorCores> tile(step, wave, seat, stages);
  tile.load();
  if (seat.active) {
    tile.clearUnderDiagonal();
    tile.scale();
  }
  tile.applyEarlierPanels();
  if (seat.strip < seat.end) tile.makePanel(scratch);
}

template <class T, bool TensorCores>
void factorWave(const Context& context, const FactorStep<T>& step, const WaveLaunch<T>& wave) {
  launch<factorWaveKernel<T, TensorCores>>(context, {wave.blocks, wave.stripsOfTile * kWarpSize},
                                           step, wave, context.counters);
}

}  // namespace batchlin::cuda
