// Presents XGBoost's DMatrix to the engine: its features as a `RowSource`, its fields, and the
// shards that belong to it.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "api/matrix_view.h"
#include "data/input/recoding.h"
#include "src/encoder/ordinal.h"
#include "xgboost/common/xgboost_bins.h"

namespace shardwood::adapter {

/// The shards of the DMatrix that owns `info`. They are made on first need and die with it.
std::shared_ptr<ShardedMatrix> ShardsOf(xgboost::MetaInfo const& info);

/// Call this before setting a field. See `HashCache`.
void ExpireFields(xgboost::MetaInfo const& info);

/// See `ShardwoodDMatrixNoteReference`.
void NoteReference(xgboost::MetaInfo const& info);
bool HasReference(xgboost::MetaInfo const& info);

HostFields FieldsOf(xgboost::MetaInfo const& info);

api::MatrixView ViewOf(xgboost::MetaInfo const& info);

/// Matches the categories of some data to a model's by name. Throws XGBoost's error for a name that
/// the model lacks.
Recoding RecodingOf(xgboost::Context const* ctx, enc::HostColumnsView const& names,
                    xgboost::CatContainer const& model_categories);

/// Reads any kind of DMatrix. One without raw values gives the lower edges of its bins.
class DMatrixSource final : public RowSource {
 public:
  /// Unless `model_categories` is null, category codes are recoded to them. See `RecodingOf`.
  DMatrixSource(xgboost::Context const* ctx, xgboost::DMatrix* matrix,
                xgboost::CatContainer const* model_categories);

  [[nodiscard]] std::size_t Rows() const override { return matrix_->Info().num_row_; }
  [[nodiscard]] std::size_t Columns() const override { return matrix_->Info().num_col_; }
  [[nodiscard]] std::size_t Values() const override { return matrix_->Info().num_nonzero_; }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override;
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override;
  void ForEachChunk(std::function<void(Chunk const&)> const& visit) const override;
  bool VisitKeptValues(std::function<void(RawMatrix const&)> const& visit) const override;
  [[nodiscard]] Cuts ExistingCuts(int max_bin) const override;
  [[nodiscard]] std::size_t EncodingHash() const override;
  [[nodiscard]] bool Recodes() const override { return !recoding_.Empty(); }
  [[nodiscard]] FeatureSummary const* DecodedFrom() const override;
  [[nodiscard]] std::vector<float> ValueOfEachBin() const override;

  /// The bins of a ShardedDMatrix that keeps no values. Otherwise null.
  [[nodiscard]] FeatureSummary const* PermanentSummary() const;
  /// The values of a ShardedDMatrix that keeps them. Otherwise null. Lock the matrix to read them.
  [[nodiscard]] RawMatrix const* KeptValues() const {
    return sharded_ ? sharded_->KeptValues() : nullptr;
  }

 private:
  xgboost::DMatrix* matrix_;
  XGBoostBins bins_;  ///< Used only if the matrix is XGBoost's and has no values.
  Recoding recoding_;
  std::shared_ptr<ShardedMatrix> sharded_;  ///< Set only for a ShardedDMatrix.
};

}  // namespace shardwood::adapter
