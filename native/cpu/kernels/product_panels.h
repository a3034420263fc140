// One step of a blocked product, on the register tile. Part of body.h.
//
// The right factor is packed; the left is packed too, or read where it lies. Terms are summed from
// zero in runs of about the root of k, runs into the step's total, and that into the patch, so no
// element passes through much more than twice that root of roundings. That order is the same
// however the tiles are laid out and visited.
#pragma once

#include "native/cpu/kernels/product_pack.h"
#include "native/cpu/kernels/product_store.h"

// The most terms between two turns of the lookahead.
constexpr int kTermsPerTurn = 32;

// The longest run that keeps the roundings of an element within matmul's bound.
constexpr int runFor(int64_t k) { return k <= 28 ? 28 : k < 448 ? 16 : k < 1536 ? 32 : 64; }

// At most kRows rows of the left factor.
template <class T>
struct Band {
  const T* data;
  int64_t down, along;
  int rows;
};

// A difference takes a register of its own, and as two operations it needs fewer loads.
template <class T, Term Kind>
constexpr int kTileVectors = Kind == Term::Product ? Isa<T>::kVectors : 2;

// total = minus the sum of the terms, for a tile that is `vectors` wide.
template <class T, Term Kind, int Vectors = kTileVectors<T, Kind>>
[[gnu::noinline]] void sumTile(const Band<T>& band, const T* right, int depth, int run, int vectors,
                               Lookahead& ahead, Tile<T, Isa<T>::kVectors>& total) {
  using I = Isa<T>;
  constexpr int W = kLanes<T>, kRows = I::kRows;
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) {
      return sumTile<T, Kind, Vectors - 1>(band, right, depth, run, vectors, ahead, total);
    }
  }
  // Rows past the end repeat the last one.
  const T* rows[kRows];
  BATCHLIN_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = band.data + std::min(r, band.rows - 1) * band.down;
  const int64_t strip = int64_t{depth + 1} * W, along = band.along;
  int64_t at = 0;
  for (int l = 0; l < depth; l += run) {
    Tile<T, Vectors> x = {};
    for (int rest = std::min(run, depth - l); rest > 0; rest -= kTermsPerTurn) {
      ahead.advance();
      _Pragma("GCC unroll 4") for (int i = std::min(rest, kTermsPerTurn); i > 0;
                                   --i, right += W, at += along) {
        Vector<T> row[Vectors];
        BATCHLIN_UNROLL
        for (int v = 0; v < Vectors; ++v) row[v] = load(right + v * strip);
        BATCHLIN_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Vector<T> own = I::splat(rows[r][at]);
          BATCHLIN_UNROLL
          for (int v = 0; v < Vectors; ++v) {
            if constexpr (Kind == Term::Product) {
              x[r][v] = I::subtractProduct(x[r][v], own, row[v]);
            } else {
              x[r][v] = I::subtractProduct(x[r][v], own - row[v], own - row[v]);
            }
          }
        }
      }
    }
    BATCHLIN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      BATCHLIN_UNROLL
      for (int v = 0; v < Vectors; ++v) total[r][v] = l == 0 ? x[r][v] : total[r][v] + x[r][v];
    }
  }
}

template <class T, Term Kind>
class PanelStep {
 public:
  PanelStep(const Product& p, const Patch& patch, Step<T>& step)
      : p_(p),
        patch_(patch),
        step_(step),
        depth_(step.depth),
        run_(runFor(p.k)),
        turnsPerTile_(ceilDiv(depth_, std::min(run_, kTermsPerTurn))),
        diagonal_(p.symmetric && patch.top == patch.left),
        inPlace_(!diagonal_ && p.left.isReadInPlace(kDtype<T>)),
        right_(step.scratch),
        left_(diagonal_ ? right_ : packedColumn(right_, depth_, ceilDiv(patch.columns, W) * W)),
        scaling_(p.alpha, p.beta) {}

  void run() {
    if (!step_.rightPacked) packPanel(p_.right, patch_.left, patch_.columns, step_, right_);
    const int tilesAcross = ceilDiv(patch_.columns, kTileVectors<T, Kind> * W);
    const int turns = ceilDiv(patch_.rows, kRows) * tilesAcross * turnsPerTile_;
    step_.ahead.pace(diagonal_ ? turns / 2 : turns);
    if (diagonal_ || p_.left.isPlain(kDtype<T>)) return byRows(tilesAcross);
    // A left factor that is costly to read is packed once for many columns. It stays in level 2
    // while the right one streams past.
    packPanel(p_.left, patch_.top, patch_.rows, step_, left_);
    for (int c = 0, vectors; c < patch_.columns; c += vectors * W) {
      vectors = vectorsOf(patch_.columns - c);
      for (int r = 0; r < patch_.rows; r += kRows) {
        prefetchTile(r, c, vectors);
        addTile(packedBand(r, r), r, c, vectors);
      }
    }
  }

 private:
  static constexpr int W = kLanes<T>, kRows = Isa<T>::kRows;

  // A band of the left factor stays in level 1, and the packed right one in level 2.
  void byRows(int tilesAcross) {
    const bool looksAtBands = !diagonal_ && !step_.cached && step_.ahead.bytes() == 0;
    for (int r = 0; r < patch_.rows; r += kRows) {
      if (looksAtBands) lookAtBand(r + kRows, tilesAcross * turnsPerTile_);
      const bool packs = !diagonal_ && !inPlace_;
      if (packs && r % kPatchUnit == 0) {
        packPanel(p_.left, patch_.top + r, std::min(kPatchUnit, patch_.rows - r), step_, left_);
      }
      const Band<T> band = inPlace_ ? storedBand(r) : packedBand(r, packs ? r % kPatchUnit : r);
      const int end = diagonal_ ? std::min(r / W * W + W, patch_.columns) : patch_.columns;
      for (int c = 0, vectors; c < end; c += vectors * W) {
        vectors = vectorsOf(end - c);
        addTile(band, r, c, vectors);
      }
    }
  }

  BATCHLIN_INLINE static int vectorsOf(int columns) {
    return std::min(vectorsFor<T>(columns), kTileVectors<T, Kind>);
  }

  BATCHLIN_INLINE Band<T> packedBand(int r, int packedRow) const {
    return {packedColumn(left_, depth_, packedRow), 1, W, std::min(kRows, patch_.rows - r)};
  }

  BATCHLIN_INLINE Band<T> storedBand(int r) const {
    const View& left = p_.left.values;
    return {static_cast<const T*>(left.at(patch_.top + r, step_.from)), left.rowStride,
            left.columnStride, std::min(kRows, patch_.rows - r)};
  }

  void lookAtBand(int r, int turns) {
    Lookahead& ahead = step_.ahead;
    const int rows = std::min(kRows, patch_.rows - r);
    ahead.clear();
    if (rows <= 0) return;
    const int64_t top = patch_.top + r;
    if (inPlace_) {
      p_.left.values.addTo(ahead, top, step_.from, rows, depth_);
    } else {
      // Each band brings its share of the rows that are packed next.
      const int next = ceilDiv(r, kPatchUnit) * kPatchUnit, turn = (r - kRows) % kPatchUnit;
      const int begin = depth_ * turn / kPatchUnit, end = depth_ * (turn + kRows) / kPatchUnit;
      p_.left.values.addTo(ahead, patch_.top + next, step_.from + begin,
                           std::min(kPatchUnit, patch_.rows - next), end - begin);
    }
    if (step_.from > step_.spanBegin || !step_.stores) {
      ahead.add(step_.sums + r * patch_.pitch, sizeof(T), rows, patch_.pitch, patch_.columns, 1);
    }
    if (step_.stores) {
      p_.output().addTo(ahead, top, patch_.left, rows, patch_.columns);
      p_.residual.addTo(ahead, top, patch_.left, rows, patch_.columns);
    }
    ahead.pace(turns);
  }

  BATCHLIN_INLINE void prefetchTile(int r, int c, int vectors) const {
    if (step_.cached) return;
    const int bytes = vectors * sizeof(Vector<T>) + kCacheLine / 2;
    const bool usesSums = step_.from > step_.spanBegin || !step_.stores;
    for (int i = r; i < std::min(r + kRows, patch_.rows); ++i) {
      if (usesSums) prefetchBytes(step_.sums + i * patch_.pitch + c, bytes);
      if (!step_.stores) continue;
      prefetchBytes(p_.output().at(patch_.top + i, patch_.left + c), bytes);
      if (p_.residual.data) prefetchBytes(p_.residual.at(patch_.top + i, patch_.left + c), bytes);
    }
  }

  BATCHLIN_INLINE void addTile(const Band<T>& band, int r, int c, int vectors) {
    Tile<T, Isa<T>::kVectors> total;
    sumTile<T, Kind>(band, packedColumn(right_, depth_, c), depth_, run_, vectors, step_.ahead,
                     total);
    const bool adds = step_.from > step_.spanBegin;
    const int64_t pitch = patch_.pitch;
    T* sums = step_.sums + r * pitch + c;
    if (!step_.stores) {
      for (int i = 0; i < band.rows; ++i, sums += pitch) {
        for (int v = 0; v < vectors; ++v) {
          store(sums + v * W, (adds ? load(sums + v * W) : Vector<T>{}) - total[i][v]);
        }
      }
      return;
    }
    const int64_t top = patch_.top + r, left = patch_.left + c;
    const int64_t outPitch = p_.outRowStride, residualPitch = p_.residual.rowStride;
    T* const out = static_cast<T*>(p_.out) + top * outPitch + left;
    const T* const residual = static_cast<const T*>(p_.residual.at(top, left));
    const Scaling<T> scaling = scaling_;
    for (int v = 0, rows = band.rows; v < vectors; ++v) {
      const int count = patch_.columns - c - v * W;
      for (int i = 0; i < rows; ++i) {
        const Vector<T> sum = (adds ? load(sums + i * pitch + v * W) : Vector<T>{}) - total[i][v];
        store(out + i * outPitch + v * W,
              residual ? scaling(sum, load(residual + i * residualPitch + v * W, count))
                       : scaling(sum),
              count);
      }
    }
  }

  const Product& p_;
  const Patch& patch_;
  Step<T>& step_;
  const int depth_, run_, turnsPerTile_;
  // Such a patch of a symmetric product gets its lower triangle, in whole squares of a vector's
  // side, and one panel serves as both factors.
  const bool diagonal_;
  const bool inPlace_;
  T *const right_, *const left_;
  const Scaling<T> scaling_;
};

template <class T>
void addPanels(const Product& p, const Patch& patch, Step<T>& step) {
  if (p.term == Term::Product) return PanelStep<T, Term::Product>(p, patch, step).run();
  PanelStep<T, Term::SquaredDifference>(p, patch, step).run();
}
