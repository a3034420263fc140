// The panel Cholesky route: right-looking over square blocks, with a matrix for each thread when
// there are many, and threads sharing matrices when there are few.
//
// Either way each block takes the same kernel calls in the same order, so the bits are the same.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <vector>

#include "native/core/error.h"
#include "native/cpu/cholesky/row_scaling.h"
#include "native/cpu/context.h"
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/runtime/tally.h"

namespace batchlin::cpu {
namespace {

constexpr int kTile = 128;  // The unit of CholeskyPlan::panelTiles.
constexpr int kMostPanelTiles = 8;
constexpr int64_t kRunsPerThread = 16;
// With this many whole matrices for each thread, an uneven last round costs less than sharing.
constexpr int64_t kRoundsThatEvenOut = 8;
// Packed panels of a shared matrix: one being applied, the next being made, and one that slower
// threads may still be reading.
constexpr int kPanelsInFlight = 3;

// Applies `panel` to block (row, column), or finishes that block if it lies in the panel.
struct Step {
  int panel, row, column;
};

// An order in which every step follows those that it needs. It looks ahead: the next panel is made
// early among the updates by the current one, spaced so that `threads` seldom wait for each other.
std::vector<Step> orderSteps(int blocks, int threads) {
  std::vector<Step> steps, updates;
  for (int column = 0; column < blocks; ++column) steps.push_back({0, 0, column});
  for (int panel = 0, next = 1; next < blocks; panel = next++) {
    updates.clear();
    for (int row = next; row < blocks; ++row) {
      for (int column = row; column < blocks; ++column) updates.push_back({panel, row, column});
    }
    size_t taken = 0;
    const auto takeUpdatesUntil = [&](size_t end) {
      while (taken < std::min(end, updates.size())) steps.push_back(updates[taken++]);
    };
    takeUpdatesUntil(threads);
    steps.push_back({next, next, next});
    takeUpdatesUntil(blocks - next + 2 * threads);
    for (int column = next + 1; column < blocks; ++column) steps.push_back({next, next, column});
    takeUpdatesUntil(updates.size());
  }
  return steps;
}

template <class T>
class PanelCholesky {
 public:
  PanelCholesky(Context& context, const Kernels<T>& kernels, const CholeskyParams& params)
      : context_(context),
        kernels_(kernels),
        params_(params),
        n_(params.n),
        width_(std::min(params.plan.panelTiles * kTile, ceilDiv(n_, kMostLanes) * kMostLanes)),
        blocks_(ceilDiv(n_, width_)),
        panelSize_(blocks_ * packedSize(width_)),
        cycles_(n_ * (50 + n_ * (0.5 + n_ / (12.0 * kernels.lanes)))),
        tally_(params.watch, params.batch * (blocks_ * (blocks_ + 1.0) * (blocks_ + 2) / 6)) {}

  void run() {
    const int64_t batch = params_.batch;
    // Two blocks make a single chain of steps, which threads cannot share.
    const int64_t threadsPerMatrix = int64_t{blocks_} * (blocks_ - 1) / 2;
    if (threadsPerMatrix <= 1) return factorApart(batch);
    const int threads = context_.pool.widthFor(batch * threadsPerMatrix, batch * cycles_);
    const int64_t shared = batch >= kRoundsThatEvenOut * threads ? 0 : batch % threads;
    if (shared < batch) factorApart(batch - shared);
    // A matrix keeps about one thread busy for every two blocks in a row.
    const int64_t atOnce = ceilDiv(2 * threads, blocks_);
    for (int64_t first = batch - shared; first < batch; first += atOnce) {
      factorTogether(first, std::min(atOnce, batch - first), threads);
    }
  }

 private:
  // How far the threads that share a matrix have come.
  struct Progress {
    std::atomic<int32_t> info{0};
    std::vector<std::atomic<int>> stepsOnBlock, stepsLeftInPanel;
  };

  const T* input(int64_t matrix) const {
    return static_cast<const T*>(params_.a) + matrix * n_ * n_;
  }
  T* output(int64_t matrix) const { return static_cast<T*>(params_.factor) + matrix * n_ * n_; }

  RowScaling<T> scalingOf(int64_t matrix) const {
    return {input(matrix), output(matrix), n_, params_.upper};
  }

  // `panel` holds the packed blocks of the step's panel. Returns the info of a failed pivot, or 0.
  int32_t take(Step step, int64_t matrix, const RowScaling<T>& scaling, T* panel) const {
    const T* next = blocks_ == 1 && matrix + 1 < params_.batch ? input(matrix + 1) : nullptr;
    const BlockedMatrix<T> m{step.panel == 0 ? scaling.input() : output(matrix),
                             output(matrix),
                             n_,
                             width_,
                             params_.upper,
                             next};
    T* left = panel + step.row * packedSize(width_);
    T* right = panel + step.column * packedSize(width_);
    if (step.column == step.panel) return kernels_.factorDiagonal(m, step.panel, left);
    if (step.row == step.panel) {
      kernels_.solveBlock(m, step.panel, step.column, left, right);
    } else {
      kernels_.updateBlock(m, step.row, step.column, left, right);
    }
    return 0;
  }

  int32_t factorAlone(int64_t matrix, const RowScaling<T>& scaling, T* panel) {
    const FloatMode mode(Subnormals::Flush);
    for (int k = 0; k < blocks_; ++k) {
      for (int row = k; row < blocks_; ++row) {
        for (int column = row; column < blocks_; ++column) {
          if (const int32_t info = take({k, row, column}, matrix, scaling, panel)) return info;
          tally_.add(1);
        }
      }
    }
    return 0;
  }

  void finish(int64_t matrix, const RowScaling<T>& scaling, int32_t info) const {
    params_.info[matrix] = info;
    if (info == 0) return scaling.undo();
    std::fill_n(output(matrix), n_ * n_, T{NAN});
  }

  // The first `count` matrices, each on one thread.
  void factorApart(int64_t count) {
    const int threads = context_.pool.widthFor(count, count * cycles_);
    const int64_t perRun = std::max<int64_t>(1, count / (threads * kRunsPerThread));
    const Workspace<T> workspace(context_.memory, threads * panelSize_);
    context_.pool.forEach(ceilDiv(count, perRun), threads, [&](int64_t run, int slot) {
      for (int64_t matrix = run * perRun; matrix < std::min((run + 1) * perRun, count); ++matrix) {
        const RowScaling<T> scaling = scalingOf(matrix);
        finish(matrix, scaling, factorAlone(matrix, scaling, workspace.data() + slot * panelSize_));
      }
    });
  }

  bool isReady(Step step, const Progress& progress) const {
    const auto stepsOn = [&](int row, int column) {
      return progress.stepsOnBlock[int64_t{row} * blocks_ + column].load();
    };
    const auto finished = [&](int column) { return stepsOn(step.panel, column) > step.panel; };
    if (stepsOn(step.row, step.column) < step.panel) return false;
    if (step.row > step.panel) return finished(step.row) && finished(step.column);
    if (step.column > step.panel) return finished(step.panel);
    const int overwritten = step.panel - kPanelsInFlight;
    return overwritten < 0 || progress.stepsLeftInPanel[overwritten] == 0;
  }

  // `count` matrices from `first`, their steps dealt in turn to whichever thread is free.
  void factorTogether(int64_t first, int64_t count, int threads) {
    const std::vector<Step> steps = orderSteps(blocks_, ceilDiv(threads, count));
    const Workspace<T> workspace(context_.memory, count * kPanelsInFlight * panelSize_);
    std::vector<Progress> matrices(count);
    std::vector<RowScaling<T>> scaling;
    for (int64_t i = 0; i < count; ++i) {
      scaling.push_back(scalingOf(first + i));
      matrices[i].stepsOnBlock = std::vector<std::atomic<int>>(int64_t{blocks_} * blocks_);
      matrices[i].stepsLeftInPanel = std::vector<std::atomic<int>>(blocks_);
      for (int k = 0; k < blocks_; ++k) matrices[i].stepsLeftInPanel[k] = triangle(blocks_ - k);
    }

    Waiters waiters;
    context_.pool.forEach(count * steps.size(), threads, [&](int64_t item, int) {
      const int64_t i = item % count;
      const Step step = steps[item / count];
      Progress& progress = matrices[i];
      waiters.waitUntil([&] { return progress.info != 0 || isReady(step, progress); });
      if (progress.info != 0) return;

      const FloatMode mode(Subnormals::Flush);
      const int64_t slot = i * kPanelsInFlight + step.panel % kPanelsInFlight;
      T* const panel = workspace.data() + slot * panelSize_;
      if (const int32_t info = take(step, first + i, scaling[i], panel)) {
        progress.info = info;
      } else {
        ++progress.stepsOnBlock[int64_t{step.row} * blocks_ + step.column];
        --progress.stepsLeftInPanel[step.panel];
      }
      waiters.wake();
      // Only now may the step throw: those that wait for it have been let go.
      tally_.add(1);
    });
    for (int64_t i = 0; i < count; ++i) finish(first + i, scaling[i], matrices[i].info);
  }

  Context& context_;
  const Kernels<T>& kernels_;
  const CholeskyParams& params_;
  const int64_t n_;
  const int width_;
  const int blocks_;
  const int64_t panelSize_;
  const double cycles_;  // Roughly, for one matrix.
  Tally tally_;          // Of steps.
};

}  // namespace

void choleskyPanel(Context& context, const CholeskyParams& params) {
  if (params.plan.panelTiles < 1 || params.plan.panelTiles > kMostPanelTiles) {
    throw Error(ErrorCode::Option, "route 'panel': expected panelTiles from 1 to " +
                                       std::to_string(kMostPanelTiles) + ", got " +
                                       std::to_string(params.plan.panelTiles));
  }
  if (params.dtype == Dtype::Float32) {
    PanelCholesky(context, context.kernels.float32, params).run();
  } else {
    PanelCholesky(context, context.kernels.float64, params).run();
  }
}

}  // namespace batchlin::cpu
