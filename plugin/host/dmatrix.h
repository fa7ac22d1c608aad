// XGBoost's DMatrix, as the engine sees it.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/fields.h"
#include "data/matrix.h"
#include "data/source.h"
#include "src/encoder/ordinal.h"

namespace shardwood::host {

/// The shards of the DMatrix that owns `info`. They are made on first need and die with it.
std::shared_ptr<ShardedMatrix> ShardsOf(xgboost::MetaInfo const& info);

HostFields FieldsOf(xgboost::MetaInfo const& info);

/// Turns a data frame's category codes into those of the same names in a model.
struct Recoding {
  std::vector<std::int32_t> starts;  ///< Each column's first entry in `codes`. Empty: no change.
  std::vector<std::int32_t> codes;

  [[nodiscard]] float operator()(std::size_t column, float value) const {
    if (starts.empty() || !(value >= 0)) return value;
    auto const n_codes = static_cast<float>(starts[column + 1] - starts[column]);
    return value < n_codes ? static_cast<float>(codes[starts[column] + static_cast<int>(value)])
                           : value;
  }
};

/// Throws stock's error for a name that the model lacks.
Recoding RecodingOf(xgboost::Context const* ctx, enc::HostColumnsView const& names,
                    xgboost::CatContainer const& model_categories);

/// Reads any kind of DMatrix. One without raw values gives the lower edges of its bins.
class DMatrixSource final : public RowSource {
 public:
  /// `model_categories` may be null. Throws stock's error for a name that the model lacks.
  DMatrixSource(xgboost::Context const* ctx, xgboost::DMatrix* matrix,
                xgboost::CatContainer const* model_categories);

  [[nodiscard]] std::size_t Rows() const override { return matrix_->Info().num_row_; }
  [[nodiscard]] std::size_t Columns() const override { return matrix_->Info().num_col_; }
  [[nodiscard]] std::size_t Values() const override { return matrix_->Info().num_nonzero_; }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override;
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override;
  [[nodiscard]] Cuts OwnCuts(int max_bin) const override;
  [[nodiscard]] std::size_t Variant() const override;
  [[nodiscard]] bool Recodes() const override { return !recoding_.starts.empty(); }
  [[nodiscard]] FeatureSummary const* Resolution() const override;

 private:
  [[nodiscard]] xgboost::Context CpuContext() const { return ctx_->MakeCPU(); }

  xgboost::Context const* ctx_;
  xgboost::DMatrix* matrix_;
  Recoding recoding_;
  std::shared_ptr<ShardedMatrix> keeper_;  ///< Set for a ShardedDMatrix.
};

}  // namespace shardwood::host
