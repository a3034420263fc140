// The order of the blocked route's launches: right-looking, at up to three widths.
//
// The plan's outer width makes the deepest products. Within it come panels, which strips factor.
// A panel too tall for those is cut into narrow ones, whose rows several thread blocks share.
#include <algorithm>

#include "cuda/lu/routes.h"
#include "cuda/lu/side_stream.h"
#include "cuda/runtime/checkpoint.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/plan_check.h"

namespace batchlin::cuda {
namespace {

void requireFit(const LuPlan& plan, int n, int mostSharedRows, const DeviceFacts& facts) {
  const auto isWhole = [](int64_t size, int64_t step, int most) {
    return size >= step && size % step == 0 && size <= most;
  };
  requirePlan(isWhole(plan.stripThreads, kNarrowWidth, kMostStripThreads) &&
                  plan.stripRows <= kMostStripThreads * kMostThreadRows &&
                  isWhole(plan.sharedRows, kNarrowWidth, mostSharedRows),
              "a thread block cannot hold that many rows");
  requirePlan(plan.panelWidth <= plan.stripRows &&
                  (plan.panelWidth >= n || isWhole(plan.panelWidth, kNarrowWidth, kMostSolvedRows)),
              "there is no panel of that width");
  requirePlan(isWhole(plan.outerWidth, plan.panelWidth, 1 << 20), "its width is not whole panels");
  requirePlan(plan.mostBlocks <= std::min(facts.multiprocessors, kNarrowWidth * 2),
              "the blocks that share a panel could not all run at once");
}

template <class T>
class BlockedLu {
 public:
  BlockedLu(const Context& context, const LuBatch<T>& batch, const LuPlan& plan, const Watch& watch)
      : context_(context),
        plan_(plan),
        watch_(watch),
        batch_(batch),
        strips_(layOutStripMail()),
        stripBytes_(batch.batch * strips_.memberWords * kWordBytes),
        clearedBytes_(kTicketBytes + stripBytes_ +
                      (isTall(0) ? batch.batch * blocksFor(batch.n) * letterBytes<T>() : 0)),
        memory_(context.pool, clearedBytes_ + batch.batch * batch.n * sizeof(RowMove)),
        side_(context) {
    strips_.tickets = reinterpret_cast<unsigned*>(memory_.data());
    strips_.words = memory_.data() + kTicketBytes;
    batch_.moves = reinterpret_cast<RowMove*>(memory_.data() + clearedBytes_);
  }

  void run(const LuSource<T>& source) {
    check(cudaMemsetAsync(memory_.data(), 0, clearedBytes_, context_.stream), "clearing flags");
    source_ = source;
    const Span all{0, batch_.n}, unread{isTall(0) ? 0 : panelWidth(), batch_.n};
    if (unread.size() > 0 && (source.a != batch_.factor || source.scales)) {
      const auto copy = [=, this](const Context& on) {
        copyScaled(on, batch_, source, unread.begin);
      };
      if (plan_.looksAhead && unread.begin > 0) {
        side_.fork(copy);
      } else {
        copy(context_);
      }
    }
    if (plan_.outerWidth == plan_.panelWidth) return factorPanels(all);
    forParts(all, static_cast<int>(plan_.outerWidth), [&](Span part, Span right) {
      factorPanels(part);
      solve(part, right);
      update(context_, right, part);
    });
  }

 private:
  static constexpr size_t kWordBytes = 16, kTicketBytes = kHeadingWords * kWordBytes;

  bool isTall(int left) const { return batch_.n - left > plan_.stripRows; }
  int panelWidth() const { return static_cast<int>(std::min<int64_t>(plan_.panelWidth, batch_.n)); }
  int64_t blocksFor(int rows) const { return ceilDiv<int64_t>(rows, plan_.sharedRows); }

  int threadRowsFor(int64_t rows) const {
    int each = 2;
    while (each < kMostThreadRows && each * plan_.stripThreads < rows) each *= 2;
    return each;
  }

  // Strips send the rows that fill up their last warp too.
  StripMail layOutStripMail() const {
    const int64_t rows = std::min<int64_t>(batch_.n, plan_.stripRows);
    const int warpRows = threadRowsFor(rows) * kNarrowWidth;
    StripMail mail;
    mail.groupWords = kHeadingWords + ceilDiv(rows, warpRows) * warpRows;
    mail.memberWords = ceilDiv(panelWidth(), kWordBytes / sizeof(T)) * mail.groupWords;
    return mail;
  }

  // Calls visit(part, the columns after it).
  template <class Visit>
  static void forParts(Span columns, int width, Visit visit) {
    for (int left = columns.begin; left < columns.end; left += width) {
      const int end = std::min(left + width, columns.end);
      visit(Span{left, end}, Span{end, columns.end});
    }
  }

  // Each of these factors its columns from their diagonal down, and moves whole rows.
  void factorPanels(Span columns) {
    forParts(columns, panelWidth(), [&](Span part, Span right) {
      const double remaining = 1 - static_cast<double>(part.begin) / batch_.n;
      if (part.begin > 0) checkpoint(context_, watch_, 1 - remaining * remaining);
      if (isTall(part.begin)) {
        factorNarrowPanels(part);
        solve(part, right);
        return update(context_, right, part);
      }
      strips_.stamp = !strips_.stamp;
      factorStrips(context_, batch_, part.begin == 0 ? source_ : LuSource<T>{batch_.factor}, part,
                   strips_, threadRowsFor(batch_.n - part.begin));
      placeMultipliers(context_, batch_, part, strips_);
      side_.join();
      finishRows(context_, batch_, {part, right, true});
      updateLookingAhead(right, part);
    });
  }

  void factorNarrowPanels(Span columns) {
    forParts(columns, kNarrowWidth, [&](Span part, Span right) {
      if (blocksFor(batch_.n - part.begin) > plan_.mostBlocks) {
        factorPanelInMemory(context_, batch_, part.begin);
      } else {
        factorSharedPanel(context_, batch_, part.begin, static_cast<int>(plan_.sharedRows),
                          strips_.words + stripBytes_);
      }
      finishRows(context_, batch_, {part, right, true});
      update(context_, right, part);
    });
  }

  // The next panel's columns go first, and the rest are updated while that panel is factored.
  void updateLookingAhead(Span columns, Span terms) {
    const int next = columns.begin + panelWidth();
    if (!plan_.looksAhead || columns.end - next < kLeastColumnsAside) {
      return update(context_, columns, terms);
    }
    update(context_, {columns.begin, next}, terms);
    side_.fork([=, this](const Context& side) { update(side, {next, columns.end}, terms); });
  }

  // Turns these rows of `columns` into rows of U.
  void solve(Span rows, Span columns) {
    if (columns.size() == 0) return;
    forParts(rows, kMostSolvedRows, [&](Span part, Span) {
      subtract(context_, part, columns, {rows.begin, part.begin});
      finishRows(context_, batch_, {part, columns, false});
    });
  }

  void update(const Context& context, Span columns, Span terms) const {
    subtract(context, {terms.end, batch_.n}, columns, terms);
  }

  void subtract(const Context& context, Span rows, Span columns, Span terms) const {
    if (rows.size() == 0 || columns.size() == 0 || terms.size() == 0) return;
    if (!plan_.tensorCores) return updatePlainly(context, batch_, rows, columns, terms);
    blockProduct<T>(context, batch_.batch, rows.size(), columns.size(), terms.size(), -1,
                    batch_.block(rows.begin, terms.begin), batch_.block(terms.begin, columns.begin),
                    1, batch_.block(rows.begin, columns.begin), plan_.batch);
  }

  static constexpr int kLeastColumnsAside = 128;

  const Context& context_;
  const LuPlan& plan_;
  const Watch& watch_;
  LuBatch<T> batch_;
  LuSource<T> source_;
  StripMail strips_;
  const size_t stripBytes_, clearedBytes_;
  const Workspace memory_;  // Tickets, the strips' mail, that of narrow panels, and moves.
  SideStream side_;
};

}  // namespace

template <class T>
void factorBlocked(const Context& context, const LuBatch<T>& batch, const LuSource<T>& source,
                   const LuPlan& plan, const Watch& watch) {
  requireFit(plan, batch.n, kMostSharedRows<T>, context.facts);
  BlockedLu<T>(context, batch, plan, watch).run(source);
}

template void factorBlocked(const Context&, const LuBatch<float>&, const LuSource<float>&,
                            const LuPlan&, const Watch&);
template void factorBlocked(const Context&, const LuBatch<double>&, const LuSource<double>&,
                            const LuPlan&, const Watch&);

}  // namespace batchlin::cuda
