// The DMatrix behind Python's ShardedDMatrix. Its features lie on the shards.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <cstdint>
#include <functional>

#include "api/locked_shards.h"
#include "api/settings.h"
#include "data/input/chunk_arrays.h"
#include "data/input/source.h"
#include "runtime/threads.h"
#include "xgboost/common/xgboost_pages.h"

namespace shardwood::adapter {

/// What a matrix keeps of its features.
enum class Kept : std::uint8_t {
  kBins,  ///< It answers only what its bins can answer exactly, and only to Shardwood.
  /// Bins too, but it behaves as XGBoost's QuantileDMatrix: a bin's lower edge stands for its
  /// values.
  kQuantiles,
  kValues,  ///< It behaves as XGBoost's DMatrix.
};

class ShardedDMatrix final : public xgboost::DMatrix {
 public:
  ShardedDMatrix(xgboost::Context ctx, api::Settings settings, int max_bin, Kept keeps);

  [[nodiscard]] Kept Keeps() const { return keeps_; }
  /// A context for one of the next two functions. The matrix keeps none of its own.
  [[nodiscard]] std::shared_ptr<ExecutionContext> AcquireContext() const {
    return ExecutionContext::Acquire(settings_.ForExecution());
  }
  /// Keeps or bins `source`, whose shape `Info` has. `ref` may be null.
  void Fill(ExecutionContext& context, RowSource const& source, xgboost::DMatrix* ref);
  /// Another thread may be in `Fill` meanwhile, so this uses only the calling thread.
  void SetLabels(ChunkArrays const& arrays);
  /// The cuts that `get_quantile_cut` reports. A matrix with a `ref` has one more bin for each
  /// feature, for the values beyond the reference's last cut, and these leave it out.
  [[nodiscard]] Cuts const& PublicCuts() const { return cuts_; }

  /// Writes XGBoost's binary file.
  void Save(char const* path);

  xgboost::MetaInfo& Info() override { return info_; }
  [[nodiscard]] xgboost::MetaInfo const& Info() const override { return info_; }
  [[nodiscard]] xgboost::Context const* Ctx() const override { return &ctx_; }
  xgboost::DMatrix* Slice(xgboost::common::Span<std::int32_t const> rows) override;

 private:
  template <typename Page>
  using Batches = xgboost::BatchSet<Page>;
  using Context = xgboost::Context;
  using BatchParam = xgboost::BatchParam;

  // sharded_dmatrix_pages.cc
  Batches<xgboost::SparsePage> GetRowBatches() override;
  Batches<xgboost::CSCPage> GetColumnBatches(Context const* ctx) override;
  Batches<xgboost::SortedCSCPage> GetSortedColumnBatches(Context const* ctx) override;
  Batches<xgboost::EllpackPage> GetEllpackBatches(Context const* ctx,
                                                  BatchParam const& param) override;
  Batches<xgboost::GHistIndexMatrix> GetGradientIndex(Context const* ctx,
                                                      BatchParam const& param) override;
  Batches<xgboost::ExtSparsePage> GetExtBatches(Context const* ctx,
                                                BatchParam const& param) override;
  [[nodiscard]] bool EllpackExists() const override;
  [[nodiscard]] bool GHistIndexExists() const override;
  [[nodiscard]] bool SparsePageExists() const override { return keeps_ == Kept::kValues; }
  void RequirePages() const;
  void RequireValues() const;
  /// Checks what XGBoost asks of pages of bins, and fills in what it leaves to the matrix.
  [[nodiscard]] BatchParam CheckedParam(BatchParam const& param) const;

  [[nodiscard]] api::LockedShards Lock(Communicator& comm, ExecutionContext& context,
                                       xgboost::MetaInfo const& info, std::size_t n_values) const;
  [[nodiscard]] Cuts CutsOf(Communicator& comm, ExecutionContext& context, xgboost::DMatrix* ref);
  /// Bins on `given`, if that has features.
  void Bin(Communicator& comm, ExecutionContext& context, RowSource const& source,
           Cuts const& given);
  /// Keeps the values that `load` puts on a layout, each row of which takes `bytes_per_row`.
  void Keep(ExecutionContext& context, std::size_t bytes_per_row,
            std::function<RawMatrix(LayoutPtr const&)> const& load);
  void Keep(ExecutionContext& context, RowSource const& source);
  void BinKeptValues(Communicator& comm, ExecutionContext& context, xgboost::DMatrix* ref);

  xgboost::Context ctx_;
  xgboost::MetaInfo info_;
  api::Settings settings_;
  int max_bin_;  ///< 0 if it is to be the reference's or the default, until the matrix is binned.
  Kept keeps_;
  Cuts cuts_;
  XGBoostPages pages_{this};
};

}  // namespace shardwood::adapter
