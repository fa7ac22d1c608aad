// Which of XGBoost's pages a ShardedDMatrix gives. Shardwood itself reads none of them.
#include "runtime/error.h"
#include "src/tree/param.h"
#include "xgboost/common/sharded_dmatrix.h"

namespace shardwood::adapter {

using xgboost::BatchSet;

void ShardedDMatrix::RequirePages() const {
  if (keeps_ != Kept::kBins) return;
  Fail("A ShardedDMatrix holds only bins, which only Shardwood can read, but XGBoost's own code ",
       "has asked for its rows. If the booster lacks tree_method=shard_hist, as one from a model ",
       "file does, add that. XGBoost also asks in get_data and save_binary, for gblinear and for ",
       "its own updaters. For those, give the ShardedDMatrix keep_values=True, or use a DMatrix.");
}

void ShardedDMatrix::RequireValues() const {
  RequirePages();
  if (keeps_ == Kept::kValues) return;
  Fail("Not implemented for `QuantileDMatrix`: it keeps no values. Use a DMatrix.");
}

xgboost::BatchParam ShardedDMatrix::CheckedParam(BatchParam const& param) const {
  RequirePages();
  if (keeps_ == Kept::kValues) return param;
  if (!param.Initialized()) return {max_bin_, xgboost::tree::TrainParam::DftSparseThreshold()};
  if (param.regen || !param.hess.empty())
    Fail("Only `hist` tree method can use `QuantileDMatrix`.");
  if (param.max_bin != max_bin_) {
    Fail("Inconsistent `max_bin`: it is ", param.max_bin,
         ", but the QuantileDMatrix was binned with max_bin=", max_bin_, ".");
  }
  return param;
}

BatchSet<xgboost::SparsePage> ShardedDMatrix::GetRowBatches() {
  RequireValues();
  return pages_.Read([](DMatrix& copy) { return copy.GetBatches<xgboost::SparsePage>(); });
}

BatchSet<xgboost::CSCPage> ShardedDMatrix::GetColumnBatches(Context const* ctx) {
  RequireValues();
  return pages_.Read([&](DMatrix& copy) { return copy.GetBatches<xgboost::CSCPage>(ctx); });
}

BatchSet<xgboost::SortedCSCPage> ShardedDMatrix::GetSortedColumnBatches(Context const* ctx) {
  RequireValues();
  return pages_.Read([&](DMatrix& copy) { return copy.GetBatches<xgboost::SortedCSCPage>(ctx); });
}

BatchSet<xgboost::EllpackPage> ShardedDMatrix::GetEllpackBatches(Context const* ctx,
                                                                 BatchParam const& param) {
  auto const checked = CheckedParam(param);
  return pages_.ReadBins(
      [&](DMatrix& copy) { return copy.GetBatches<xgboost::EllpackPage>(ctx, checked); });
}

BatchSet<xgboost::GHistIndexMatrix> ShardedDMatrix::GetGradientIndex(Context const* ctx,
                                                                     BatchParam const& param) {
  auto const checked = CheckedParam(param);
  return pages_.ReadBins(
      [&](DMatrix& copy) { return copy.GetBatches<xgboost::GHistIndexMatrix>(ctx, checked); });
}

BatchSet<xgboost::ExtSparsePage> ShardedDMatrix::GetExtBatches(Context const* ctx,
                                                               BatchParam const& param) {
  RequirePages();
  return pages_.Read(
      [&](DMatrix& copy) { return copy.GetBatches<xgboost::ExtSparsePage>(ctx, param); });
}

bool ShardedDMatrix::EllpackExists() const { return pages_.Has<xgboost::EllpackPage>(); }

bool ShardedDMatrix::GHistIndexExists() const {
  return keeps_ == Kept::kQuantiles || pages_.Has<xgboost::GHistIndexMatrix>();
}

void ShardedDMatrix::Save(char const* path) {
  RequireValues();
  pages_.Save(path);
}

}  // namespace shardwood::adapter
