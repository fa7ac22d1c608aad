// The DMatrix behind Python's ShardedDMatrix. It has no feature values, only bins on the shards.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include "api/locked_shards.h"
#include "api/settings.h"
#include "data/input/chunk_arrays.h"
#include "data/input/source.h"
#include "runtime/threads.h"

namespace shardwood::adapter {

class ShardedDMatrix final : public xgboost::DMatrix {
 public:
  ShardedDMatrix(xgboost::Context ctx, api::Settings settings, int max_bin);

  /// A context for one of the next two functions. The matrix keeps none of its own.
  [[nodiscard]] std::shared_ptr<ExecutionContext> AcquireContext() const {
    return ExecutionContext::Acquire(settings_.ForExecution());
  }
  /// Bins `source`, whose shape `Info` has. `ref` may be null.
  void Fill(ExecutionContext& context, RowSource const& source, xgboost::DMatrix* ref);
  /// Another thread may be in `Fill` meanwhile, so this uses only the calling thread.
  void SetLabels(ChunkArrays const& arrays);
  /// The cuts that `get_quantile_cut` reports. A matrix with a `ref` has one more bin for each
  /// feature, for the values beyond the reference's last cut, and these leave it out.
  [[nodiscard]] Cuts const& PublicCuts() const { return cuts_; }

  xgboost::MetaInfo& Info() override { return info_; }
  [[nodiscard]] xgboost::MetaInfo const& Info() const override { return info_; }
  [[nodiscard]] xgboost::Context const* Ctx() const override { return &ctx_; }
  xgboost::DMatrix* Slice(xgboost::common::Span<std::int32_t const> rows) override;

 private:
  template <typename Page>
  using Batches = xgboost::BatchSet<Page>;
  using Context = xgboost::Context;
  using BatchParam = xgboost::BatchParam;

  [[noreturn]] static void RefusePages();
  Batches<xgboost::SparsePage> GetRowBatches() override { RefusePages(); }
  Batches<xgboost::CSCPage> GetColumnBatches(Context const*) override { RefusePages(); }
  Batches<xgboost::SortedCSCPage> GetSortedColumnBatches(Context const*) override { RefusePages(); }
  Batches<xgboost::EllpackPage> GetEllpackBatches(Context const*, BatchParam const&) override {
    RefusePages();
  }
  Batches<xgboost::GHistIndexMatrix> GetGradientIndex(Context const*, BatchParam const&) override {
    RefusePages();
  }
  Batches<xgboost::ExtSparsePage> GetExtBatches(Context const*, BatchParam const&) override {
    RefusePages();
  }
  [[nodiscard]] bool EllpackExists() const override { return false; }
  [[nodiscard]] bool GHistIndexExists() const override { return false; }
  [[nodiscard]] bool SparsePageExists() const override { return false; }

  [[nodiscard]] api::LockedShards Lock(Communicator& comm, ExecutionContext& context,
                                       xgboost::MetaInfo const& info,
                                       RowSource const& source) const;
  [[nodiscard]] Cuts CutsOf(Communicator& comm, ExecutionContext& context, xgboost::DMatrix* ref);
  /// Bins on `given`, if that has features.
  void Bin(Communicator& comm, ExecutionContext& context, RowSource const& source,
           Cuts const& given);

  xgboost::Context ctx_;
  xgboost::MetaInfo info_;
  api::Settings settings_;
  int max_bin_;  ///< 0 until `Fill`, if it is to be the reference's.
  Cuts cuts_;
};

}  // namespace shardwood::adapter
