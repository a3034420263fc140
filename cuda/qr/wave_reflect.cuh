// A tile's part in forming Q: see wave.h.
//
// The last band starts each panel's heads from the seed, and they pass upward to the band that
// holds the diagonal, whose rows they are. A tile writes its part of Q once.
#pragma once

#include "cuda/common/launch.cuh"
#include "cuda/qr/numerics.cuh"
#include "cuda/qr/wave_strip.cuh"

namespace batchlin::cuda {

template <class T>
__device__ __forceinline__ Square<T> seedOf(const ReflectStep<T>& step, const WaveSeat<T>& seat,
                                            const Quad<T>& taus, int p) {
  Square<T> heads;
  heads.forEach([&](T& x, int r, int c) {
    const int row = p * kBlock + Square<T>::row(r);
    const int column = seat.strip * kBlock + Square<T>::column(c);
    x = row == column;
    if (step.seed && row < step.count && column < step.columns) {
      x = step.seed[(int64_t{seat.item} * step.count + row) * step.columns + column];
    }
    if (hasSignBit(taus.at[r])) x = 0 - x;
  });
  return heads;
}

template <class T, bool TensorCores>
__global__ void __launch_bounds__(kWaveThreads<T>, 1)
    reflectWaveKernel(const __grid_constant__ ReflectStep<T> step,
                      const __grid_constant__ WaveLaunch<T> wave, unsigned* tickets) {
  __shared__ Panel<T, TensorCores> stages[2];
  const WaveOrder::Place place = drawTile(wave.order, tickets);
  // The last tiles of a band have the most to do.
  const WaveSeat<T> seat(wave, place.item, wave.panels.bands - 1 - place.band,
                         wave.order.tiles - 1 - place.tile);
  const auto fetch = [&](int p) { stages[p % 2].fetch(wave.panels.at(seat.item, seat.band, p)); };
  fetch(seat.end - 1);

  Strip<T, TensorCores> strip;
  strip.hasLowerHalf = seat.band * kBandRows + kBandRows / 2 < step.runs.rows;
  const int ones = seat.strip >= wave.panels.count ? seat.diagonalOf(seat.strip) : -1;
#pragma unroll
  for (int i = 0; i < kBandSquares; ++i) {
    strip.squares[i].forEach(
        [&](T& x, int r, int c) { x = i == ones && Square<T>::row(r) == Square<T>::column(c); });
  }

  Count below(seat.headsFlag() + wave.relay.strips + 1);
#pragma unroll 1
  for (int p = seat.end - 1; p >= 0; --p) {
    const int turn = wave.panels.count - 1 - p, diagonal = seat.diagonalOf(p);
    // In a triangle, a reflector does nothing to the columns before its own.
    const bool acts = seat.active && p <= seat.strip;
    Square<T> heads{};
    if (acts && !seat.isLastBand) {
      below.awaitPast(turn);
      heads = seat.receive(p);
    }
    awaitCopies();
    WaveBarrier::wait(wave.stripsOfTile);
    if (p > 0) fetch(p - 1);
    if (!acts) continue;

    if (seat.isLastBand) heads = seedOf(step, seat, stages[p % 2].tausOfRows(), p);
    if (diagonal >= 0) {
#pragma unroll
      for (int i = 0; i < kBandSquares; ++i) strip.squares[i].takeIf(i == diagonal, heads);
      heads = {};
    }
    strip.template reflect<false>(stages[p % 2], diagonal, heads);
    if (diagonal >= 0) continue;
    seat.send(p, heads);
    if (p % kHeadsToAnnounce == 0) Count::announce(seat.headsFlag(), turn + 1);
  }

  T* const q = step.runs.find(step.target, seat.item);
  const int64_t rows = step.runs.rowsOf(seat.item);
#pragma unroll
  for (int i = 0; i < kBandSquares; ++i) {
    strip.squares[i].store(q, rows, step.columns, seat.band * kBandRows + i * kBlock,
                           seat.strip * kBlock);
  }
}

template <class T, bool TensorCores>
void reflectWave(const Context& context, const ReflectStep<T>& step, const WaveLaunch<T>& wave) {
  launch<reflectWaveKernel<T, TensorCores>>(context, {wave.blocks, wave.stripsOfTile * kWarpSize},
                                            step, wave, context.counters);
}

}  // namespace batchlin::cuda
