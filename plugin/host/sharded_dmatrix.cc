#include "host/sharded_dmatrix.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "host/dmatrix.h"
#include "host/session.h"
#include "host/world.h"
#include "runtime/error.h"
#include "src/data/cat_container.h"

namespace shardwood::host {
namespace {

/// Some rows of another source, in any order and any number of times each.
class SelectedRows final : public RowSource {
 public:
  SelectedRows(RowSource const& all, std::vector<xgboost::bst_idx_t> const& rows)
      : all_{all}, offsets_(rows.size() + 1) {
    std::vector<std::size_t> order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t place) { return rows[place]; });
    auto const for_each_row = [&](auto const& visit) {
      auto next = order.begin();
      all.ForEachPage([&](HostPage const& page) {
        for (; next != order.end() && rows[*next] < page.first_row + page.Rows(); ++next) {
          visit(*next, page.Row(rows[*next] - page.first_row));
        }
      });
    };
    for_each_row([&](std::size_t place, auto row) { offsets_[place + 1] = row.size(); });
    std::inclusive_scan(offsets_.begin(), offsets_.end(), offsets_.begin());
    entries_.resize(offsets_.back());
    for_each_row([&](std::size_t place, auto row) {
      std::ranges::copy(row, entries_.data() + offsets_[place]);
    });
  }

  [[nodiscard]] std::size_t Rows() const override { return offsets_.size() - 1; }
  [[nodiscard]] std::size_t Columns() const override { return all_.Columns(); }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override {
    return all_.Resolution()->categorical;
  }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    if (Rows() > 0) visit({0, offsets_, entries_.data()});
  }

 private:
  RowSource const& all_;
  std::vector<std::uint64_t> offsets_;
  std::vector<Entry> entries_;
};

/// `own`, with the numeric cuts of `given`, if that has features.
Cuts WithNumericCuts(FeatureSummary const& own, Cuts const& given) {
  Cuts cuts;
  for (std::size_t feature = 0; feature < own.cuts.Features(); ++feature) {
    auto const& from = given.Features() == 0 || own.categorical[feature] != 0 ? own.cuts : given;
    auto const* const first = from.values.data() + from.starts[feature];
    cuts.values.insert(cuts.values.end(), first, first + from.Bins(feature));
    cuts.starts.push_back(static_cast<std::uint32_t>(cuts.values.size()));
  }
  return cuts;
}

/// Most of the time that XGBoost takes to store labels goes to faults on small pages. Room that is
/// never used takes no memory.
void ReserveHugePages(std::vector<float>& values, std::size_t size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  values.reserve(size);
  void* first = values.data();
  auto bytes = size * sizeof(float);
  if (std::align(kHugePage, kHugePage, first, bytes) == nullptr) return;
  madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only advice: it may be refused.
}

}  // namespace

ShardedDMatrix::ShardedDMatrix(xgboost::Context ctx, Settings settings, int max_bin)
    : ctx_{std::move(ctx)}, settings_{std::move(settings)}, max_bin_{max_bin} {}

void ShardedDMatrix::RefuseStock() {
  Fail("A ShardedDMatrix holds only bins, which only Shardwood can read. Set ",
       "tree_method=shard_hist on the booster and no other updater, or use a DMatrix.");
}

CallLimits ShardedDMatrix::Limits() const {
  return {ctx_.Threads(), settings_.timeout_seconds, settings_.placement.max_gpu_memory};
}

Cuts ShardedDMatrix::CutsOf(xgboost::DMatrix* ref) {
  auto const* const sharded = dynamic_cast<ShardedDMatrix const*>(ref);
  if (max_bin_ == 0) max_bin_ = sharded != nullptr ? sharded->max_bin_ : Footprint{}.max_bin;
  if (ref == nullptr) return {};
  DMatrixSource const source{&ctx_, ref, nullptr};
  if (source.Columns() != info_.num_col_) {
    Fail("ref has ", source.Columns(), " columns, and the data has ", info_.num_col_, ".");
  }
  auto const theirs = source.Categorical();
  auto const ours = DMatrixSource{&ctx_, this, nullptr}.Categorical();
  if (auto const differs = std::ranges::mismatch(ours, theirs).in1; differs != ours.end()) {
    Fail("Column ", differs - ours.begin(), " is categorical in only one of ref and the data.");
  }
  if (sharded != nullptr) {
    if (sharded->max_bin_ == max_bin_) return sharded->cuts_;
    Fail("max_bin is ", max_bin_, ", but ref has max_bin=", sharded->max_bin_, ". Leave it out.");
  }
  if (auto cuts = source.OwnCuts(max_bin_); cuts.Features() > 0) return cuts;
  Lease const lease{Limits(), settings_.placement, {source.Values(), 1, max_bin_}, ref->Info()};
  (void)lease.FreshFields();
  return lease.Matrix()->Bins(source, max_bin_).Summary().cuts;
}

void ShardedDMatrix::Bin(RowSource const& source, Cuts const& given) {
  Lease const lease{Limits(), settings_.placement, {source.Values(), 1, max_bin_}, info_};
  if (!info_.weights_.Empty() && given.Features() == 0) (void)lease.FreshFields();
  // They may be set while the features are binned.
  if (info_.labels.Empty()) ReserveHugePages(info_.labels.Data()->HostVector(), info_.num_row_);
  lease.Matrix()->Keep(source, max_bin_, given);
  auto const& summary = lease.Matrix()->Kept()->Summary();
  // A distributed job has only the count of all its workers.
  info_.num_nonzero_ = std::min(summary.n_values, source.Values());
  cuts_ = WithNumericCuts(summary, given);
}

void ShardedDMatrix::Fill(RowSource const& source, xgboost::DMatrix* ref) {
  if (ShardsOf(info_)->Kept() != nullptr) Fail("This ShardedDMatrix is filled already.");
  try {
    Together([&] { Bin(source, CutsOf(ref)); });
  } catch (std::exception const&) {
    TrimDevices();
    throw;
  }
}

void ShardedDMatrix::SetLabels(ChunkArrays const& arrays) {
  constexpr std::size_t kPieceValues = std::size_t{1} << 21;
  auto const n_rows = arrays.Rows();
  auto const width = arrays.Columns();
  if (n_rows != info_.num_row_ || width == 0) {
    Fail("The data has ", info_.num_row_, " rows, but its label has the shape (", n_rows, ", ",
         width, ").");
  }
  auto limits = Limits();
  limits.threads = 1;
  LimitScope const scope{limits};
  std::vector<float> values;
  ReserveHugePages(values, n_rows * width);
  for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
    end = std::min(n_rows, begin + DivRoundUp(kPieceValues, width));
    values.resize(end * width);
    auto const piece = std::span{values}.subspan(begin * width);
    arrays.ReadToHost(begin, end, {0, width}, piece.data());
    if (!std::ranges::all_of(piece, [](float value) { return std::isfinite(value); })) {
      Fail("Label contains NaN, infinity or a value too large.");
    }
  }
  info_.labels.Data()->HostVector() = std::move(values);
  info_.labels.Reshape(n_rows, width);
}

xgboost::DMatrix* ShardedDMatrix::Slice(xgboost::common::Span<std::int32_t const> rows) {
  if (IsDistributed()) Fail("A ShardedDMatrix cannot be sliced inside a distributed job.");
  std::vector<xgboost::bst_idx_t> const picked{rows.data(), rows.data() + rows.size()};
  for (auto const row : picked) {
    if (row < info_.num_row_) continue;
    Fail("Cannot slice row ", static_cast<std::int64_t>(row), " of ", info_.num_row_, " rows.");
  }
  LimitScope const limits{Limits()};
  DMatrixSource const all{&ctx_, this, nullptr};
  SelectedRows const selected{all, picked};
  auto slice = std::make_unique<ShardedDMatrix>(ctx_, settings_, max_bin_);
  slice->info_ = info_.Slice(&ctx_, picked, selected.Values());
  slice->info_.Cats()->Copy(&ctx_, *info_.Cats());
  slice->Bin(selected, all.Resolution()->cuts);
  slice->cuts_ = cuts_;
  return slice.release();
}

}  // namespace shardwood::host
