#include "xgboost/common/sharded_dmatrix.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "api/collective_call.h"
#include "api/host_labels.h"
#include "api/services.h"
#include "data/input/selected_rows.h"
#include "data/kept_values.h"
#include "runtime/error.h"
#include "src/data/cat_container.h"
#include "xgboost/common/dmatrix.h"

namespace shardwood::adapter {
namespace {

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

}  // namespace

ShardedDMatrix::ShardedDMatrix(xgboost::Context ctx, api::Settings settings, int max_bin,
                               Kept keeps)
    : ctx_{std::move(ctx)}, settings_{std::move(settings)}, max_bin_{max_bin}, keeps_{keeps} {}

api::LockedShards ShardedDMatrix::Lock(Communicator& comm, ExecutionContext& context,
                                       xgboost::MetaInfo const& info, std::size_t n_values) const {
  return {comm, context, settings_.placement, {n_values, 1, max_bin_}, ViewOf(info)};
}

Cuts ShardedDMatrix::CutsOf(Communicator& comm, ExecutionContext& context, xgboost::DMatrix* ref) {
  auto const* const sharded = dynamic_cast<ShardedDMatrix const*>(ref);
  if (max_bin_ == 0 && sharded != nullptr) max_bin_ = sharded->max_bin_;
  if (max_bin_ == 0) max_bin_ = Footprint{}.max_bin;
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
  if (sharded != nullptr && sharded->keeps_ != Kept::kValues) {
    if (sharded->max_bin_ == max_bin_) return sharded->cuts_;
    Fail("max_bin is ", max_bin_, ", but ref has max_bin=", sharded->max_bin_, ". Leave it out.");
  }
  if (auto cuts = source.ExistingCuts(max_bin_); cuts.Features() > 0) return cuts;
  auto const shards = Lock(comm, context, ref->Info(), source.Values());
  (void)shards.FreshFields();
  return shards.Matrix()->Bins(comm, source, max_bin_).Summary().cuts;
}

void ShardedDMatrix::Bin(Communicator& comm, ExecutionContext& context, RowSource const& source,
                         Cuts const& given) {
  auto const shards = Lock(comm, context, info_, source.Values());
  if (!info_.weights_.Empty() && given.Features() == 0) (void)shards.FreshFields();
  shards.Matrix()->BinPermanently(comm, source, max_bin_, given);
  auto const& summary = shards.Matrix()->PermanentBins()->Summary();
  // A distributed job has only the count of all its workers.
  info_.num_nonzero_ = std::min(summary.n_values, source.Values());
  cuts_ = WithNumericCuts(summary, given);
}

void ShardedDMatrix::Keep(ExecutionContext& context, std::size_t bytes_per_row,
                          std::function<RawMatrix(LayoutPtr const&)> const& load) {
  ShardsOf(info_)->PlanToKeep(bytes_per_row);
  auto const shards = Lock(Communicator::Local(), context, info_, info_.num_nonzero_);
  auto values = load(shards.Matrix()->ValueRows());
  info_.num_nonzero_ = CountFiniteValues(values);
  shards.Matrix()->Keep(std::move(values));
}

void ShardedDMatrix::Keep(ExecutionContext& context, RowSource const& source) {
  Keep(context, RawMatrix::BytesPerRow(source),
       [&](LayoutPtr const& layout) { return RawMatrix{layout, source}; });
}

void ShardedDMatrix::BinKeptValues(Communicator& comm, ExecutionContext& context,
                                   xgboost::DMatrix* ref) {
  auto const given = CutsOf(comm, context, ref);
  DMatrixSource const source{&ctx_, this, nullptr};
  auto const shards = Lock(comm, context, info_, source.Values());
  if (!info_.weights_.Empty()) (void)shards.FreshFields();
  (void)shards.Matrix()->Bins(comm, source, max_bin_, given);
}

void ShardedDMatrix::Fill(ExecutionContext& context, RowSource const& source,
                          xgboost::DMatrix* ref) {
  if (auto const shards = ShardsOf(info_);
      shards->PermanentBins() != nullptr || shards->KeptValues() != nullptr) {
    Fail("This ShardedDMatrix is filled already.");
  }
  // The labels may be set on another thread while the features are read.
  if (info_.labels.Empty()) {
    api::ReserveHugePages(&info_.labels.Data()->HostVector(), info_.num_row_);
  }
  ThreadScope const threads{ctx_.Threads()};
  try {
    api::RunCollectively([&](Communicator& comm) {
      // One more pass is free for arrays, but would make an iterator load its data again.
      if (settings_.placement.IsDefault() && VisibleGpus() > 1 &&
          source.ChecksNeeded() == SourceChecks::kValues) {
        ShardsOf(info_)->StayWith(source);
      }
      if (keeps_ != Kept::kValues) return Bin(comm, context, source, CutsOf(comm, context, ref));
      Keep(context, source);
      if (max_bin_ != 0 || ref != nullptr) BinKeptValues(comm, context, ref);
    });
  } catch (std::exception const&) {
    context.Trim();
    throw;
  }
}

void ShardedDMatrix::SetLabels(ChunkArrays const& arrays) {
  auto const n_rows = arrays.Rows();
  auto const width = arrays.Columns();
  if (n_rows != info_.num_row_ || width == 0) {
    Fail("The data has ", info_.num_row_, " rows, but its label has the shape (", n_rows, ", ",
         width, ").");
  }
  ThreadScope const threads{1};
  ExpireFields(info_);
  info_.labels.Data()->HostVector() = api::ReadLabels(arrays);
  info_.labels.Reshape(n_rows, width);
}

xgboost::DMatrix* ShardedDMatrix::Slice(xgboost::common::Span<std::int32_t const> rows) {
  if (api::IsDistributed() && keeps_ != Kept::kValues) {
    Fail("A ShardedDMatrix cannot be sliced inside a distributed job, unless it keeps its values.");
  }
  std::vector<xgboost::bst_idx_t> const picked{rows.data(), rows.data() + rows.size()};
  for (auto const row : picked) {
    if (row < info_.num_row_) continue;
    Fail("Cannot slice row ", static_cast<std::int64_t>(row), " of ", info_.num_row_, " rows.");
  }
  ThreadScope const threads{ctx_.Threads()};
  DMatrixSource const all{&ctx_, this, nullptr};
  auto const shards = ShardsOf(info_);
  std::scoped_lock const lock{shards->Mutex()};
  auto const context = AcquireContext();
  auto slice = std::make_unique<ShardedDMatrix>(ctx_, settings_, max_bin_, keeps_);
  auto const slice_info = [&](std::size_t most_values) {
    slice->info_ = info_.Slice(&ctx_, picked, most_values);
    slice->info_.Cats()->Copy(&ctx_, *info_.Cats());
  };
  if (auto const* const values = all.KeptValues(); values != nullptr && !values->Sparse()) {
    slice_info(picked.size() * info_.num_col_);
    slice->Keep(*context, shards->ValueBytesPerRow(),
                [&](LayoutPtr const& layout) { return GatherRows(*values, picked, layout); });
    return slice.release();
  }
  auto const* const bins = all.PermanentSummary();
  SelectedRows const selected{all, bins != nullptr ? bins->categorical : all.Categorical(), picked};
  slice_info(selected.Values());
  if (bins == nullptr) {
    slice->Keep(*context, selected);
  } else {
    slice->Bin(Communicator::Local(), *context, selected, bins->cuts);
    slice->cuts_ = cuts_;
  }
  return slice.release();
}

}  // namespace shardwood::adapter
