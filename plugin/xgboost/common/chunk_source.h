// The chunks from which a ShardedDMatrix is made, as the engine sees them.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "data/input/chunk_arrays.h"
#include "shardwood/matrix.h"
#include "xgboost/common/dmatrix.h"

namespace shardwood::adapter {

struct ChunkPlan {
  std::vector<std::size_t> rows;  ///< Of each chunk.
  float missing;
  Trust trust;
};

struct ChunkCallbacks {
  ShardwoodChunkCallback* describe;
  ShardwoodProgressCallback* progress;
  void* user;
};

/// Gives `matrix`, which has its shape and feature types already, the chunks' categories.
class ChunkSource final : public RowSource {
 public:
  ChunkSource(xgboost::DMatrix* matrix, ChunkPlan plan, ChunkCallbacks callbacks);

  [[nodiscard]] std::size_t Rows() const override { return shape_.Rows(); }
  [[nodiscard]] std::size_t Columns() const override { return shape_.Columns(); }
  [[nodiscard]] std::size_t Values() const override { return shape_.Values(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override {
    return shape_.Categorical();
  }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override;
  void ForEachChunk(std::function<void(Chunk const&)> const& visit) const override;
  [[nodiscard]] Trust Trusted() const override { return plan_.trust; }
  void Advance(std::size_t n_cells) const override;

 private:
  using Visit =
      std::function<void(std::size_t index, std::size_t first_row, api::ChunkArrays const&)>;

  void Pass(Visit const& visit) const;
  [[nodiscard]] char const* Describe(std::size_t index) const;
  /// Checks a chunk's categories against the matrix's, or adopts them if they are the first.
  [[nodiscard]] api::Recoding MatchCategories(xgboost::Json const& description) const;

  xgboost::DMatrix* matrix_;
  DMatrixSource shape_;
  ChunkPlan plan_;
  ChunkCallbacks callbacks_;
  mutable std::map<std::size_t, std::size_t> page_hashes_;  ///< By their first rows.
};

}  // namespace shardwood::adapter
