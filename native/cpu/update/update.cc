// A rank-k change of Cholesky factors, by the rotations of native/core/rotation.h.
//
// A pass folds in up to kMostVectors columns of X. It finds the rotations of a panel on its
// diagonal, and applies them to the rows below, a strip at a time, with vectors across the strip.
// Threads share either the matrices or one matrix's strips, which gives the same bits.
#include <algorithm>

#include "native/core/rotation.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"
#include "native/cpu/solve/system.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kStrip = kMostLanes, kPanel = 128, kMostVectors = 16;
constexpr double kCyclesPerItem = 1 << 16;
constexpr double kCyclesPerRotation = 40;

template <class T>
class Updater {
 public:
  // In elements, and a whole number of cache lines.
  static int64_t scratchSize(const UpdateParams& params) {
    const int64_t rows = ceilDiv(params.n, kStrip) * kStrip;
    return vectorsOf(params) * (rows + 4 * std::min(rows, kPanel));
  }

  // With a pool, its threads share the strips.
  Updater(const Kernels<T>& kernels, const UpdateParams& params, int64_t member, T* scratch,
          Pool* pool)
      : kernels_(kernels),
        params_(params),
        n_(params.n),
        from_(memberOf<T>(params, params.factor, member)),
        given_(memberOf<T>(params, params.x, member)),
        to_(static_cast<T*>(params.out) + member * n_ * n_),
        x_(scratch),
        rotations_(reinterpret_cast<Rotation<T>*>(scratch + vectorsOf(params) * strips() * kStrip)),
        pool_(pool) {}

  // Gives the matrix's info. Calls advance() after each of steps() panels.
  template <class Advance>
  int32_t run(Advance advance) {
    for (int64_t first = 0; first < columnsOf(params_); first += kMostVectors) {
      loadVectors(first);
      for (int64_t left = 0; left < n_; left += kPanel) {
        foldPanel(left, std::min(left + kPanel, n_));
        advance();
      }
      from_ = to_;
    }
    return finish();
  }

  static int64_t steps(const UpdateParams& params) {
    return ceilDiv(columnsOf(params), kMostVectors) * ceilDiv(params.n, kPanel);
  }

  // An X with no columns acts as one of zeros, which still copies and judges the factor.
  static int64_t columnsOf(const UpdateParams& params) { return std::max<int64_t>(params.k, 1); }

 private:
  static int64_t vectorsOf(const UpdateParams& params) {
    return std::min(columnsOf(params), kMostVectors);
  }

  int64_t strips() const { return ceilDiv(n_, kStrip); }
  // What is left of vector v in the strip that starts at row `top`.
  T* vector(int64_t top, int64_t v) const { return x_ + top * vectors_ + v * kStrip; }

  template <class Body>
  void forStrips(int64_t firstRow, double cyclesPerRow, Body body) const {
    const int64_t count = ceilDiv(n_ - firstRow, kStrip);
    if (!pool_) {
      for (int64_t strip = 0; strip < count; ++strip) body(firstRow + strip * kStrip);
      return;
    }
    const int width = pool_->widthFor(count, cyclesPerRow * (n_ - firstRow));
    pool_->forEach(count, width, [&](int64_t strip, int) {
      const FloatMode mode(Subnormals::Keep);
      body(firstRow + strip * kStrip);
    });
  }

  void loadVectors(int64_t first) {
    const int64_t k = params_.k;
    vectors_ = std::min(columnsOf(params_) - first, kMostVectors);
    for (int64_t top = 0; top < n_; top += kStrip) {
      for (int64_t v = 0; v < vectors_; ++v) {
        for (int64_t r = 0; r < kStrip; ++r) {
          vector(top, v)[r] = top + r < n_ && k > 0 ? given_[(top + r) * k + first + v] : 0;
        }
      }
    }
  }

  void foldPanel(int64_t left, int64_t right) {
    for (int64_t top = left; top < right; top += kStrip) rotateStrip(top, left, top);
    if (right == n_) return;
    forStrips(right, kPanel * (2.0 + vectors_),
              [&](int64_t top) { rotateStrip(top, left, right); });
  }

  // Over columns [left, right), and then over the strip's diagonal if that is in the same panel.
  void rotateStrip(int64_t top, int64_t left, int64_t right) const {
    const int64_t corner = params_.upper ? left * n_ + top : top * n_ + left;
    kernels_.rotateStrip({.from = from_ + corner,
                          .to = to_ + corner,
                          .n = n_,
                          .rows = static_cast<int>(std::min(kStrip, n_ - top)),
                          .columns = static_cast<int>(right - left),
                          .folds = top < left + kPanel,
                          .upper = params_.upper,
                          .downdate = params_.downdate,
                          .vectors = static_cast<int>(vectors_),
                          .x = vector(top, 0),
                          .rotations = rotations_,
                          .pitch = static_cast<int>(std::min(n_, kPanel))});
  }

  // Clears the other triangle, or fills a failed matrix with NaN.
  int32_t finish() const {
    int64_t sound = 0;
    while (sound < n_ && !isLost(to_[sound * (n_ + 1)])) ++sound;
    forStrips(0, n_, [&](int64_t top) {
      for (int64_t i = top; i < std::min(top + kStrip, n_); ++i) {
        T* const row = to_ + i * n_;
        if (sound < n_) {
          std::fill_n(row, n_, std::numeric_limits<T>::quiet_NaN());
        } else {
          std::fill(params_.upper ? row : row + i + 1, params_.upper ? row + i : row + n_, T{0});
        }
      }
    });
    return sound < n_ ? static_cast<int32_t>(sound + 1) : 0;
  }

  const Kernels<T>& kernels_;
  const UpdateParams& params_;
  const int64_t n_;
  const T* from_;  // The input during the first pass, then `to_`.
  const T* const given_;
  T* const to_;
  T* const x_;                    // [strip][vector][row]
  Rotation<T>* const rotations_;  // [vector][column of the panel]
  Pool* const pool_;
  int64_t vectors_ = 0;  // Of this pass.
};

template <class T>
void update(Context& context, const Kernels<T>& kernels, const UpdateParams& params) {
  const int64_t n = params.n, batch = params.batch, steps = Updater<T>::steps(params);
  const double cyclesEach = (n + Updater<T>::columnsOf(params) * (n / 2 + kCyclesPerRotation)) * n;
  const int64_t perItem = std::max<int64_t>(kCyclesPerItem / cyclesEach, 1);
  const int64_t items = ceilDiv(batch, perItem);
  Pool& pool = context.pool;
  // A matrix has work for about one thread to each two panels.
  const bool sharesStrips = batch < pool.widthFor(ceilDiv(n, 2 * kPanel), cyclesEach);
  const int width = sharesStrips ? 1 : pool.widthFor(items, cyclesEach * batch);
  const int64_t size = Updater<T>::scratchSize(params);
  const Workspace<T> scratch(context.memory, size * width);
  Tally tally(params.watch, static_cast<double>(steps) * batch);

  const auto updateMembers = [&](int64_t first, int64_t end, int slot) {
    const FloatMode mode(Subnormals::Keep);
    for (int64_t member = first; member < end; ++member) {
      Updater<T> updater(kernels, params, member, scratch.data() + slot * size,
                         sharesStrips ? &pool : nullptr);
      params.info[member] = updater.run([&] { tally.add(1); });
    }
  };
  if (sharesStrips) return updateMembers(0, batch, 0);
  pool.forEach(items, width, [&](int64_t item, int slot) {
    updateMembers(item * perItem, std::min((item + 1) * perItem, batch), slot);
  });
}

}  // namespace

void choleskyUpdate(Context& context, const UpdateParams& params) {
  if (params.route != CholeskyRoute::Panel) {
    throw Error(ErrorCode::Option, "Expected route to be 'panel' on the CPU.");
  }
  if (params.dtype == Dtype::Float32) return update(context, context.kernels.float32, params);
  update(context, context.kernels.float64, params);
}

}  // namespace batchlin::cpu
