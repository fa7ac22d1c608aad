// Presents the chunks from which a ShardedDMatrix is made as a `RowSource`. A callback of the C API
// describes each chunk, again in every pass.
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

/// What the caller has said about the chunks before the first pass.
struct ChunkPlan {
  std::vector<std::size_t> rows;  ///< How many rows each chunk has.
  float missing;
  SourceChecks checks;
};

struct ChunkCallbacks {
  ShardwoodChunkCallback* describe;
  ShardwoodProgressCallback* progress;
  void* user;
};

/// `matrix` must already have its shape and its feature types. Reading the chunks also gives it the
/// names of their categories.
class ChunkSource final : public RowSource {
 public:
  /// Chunks on a GPU are read on the streams of `context`. Give it the context of the matrix's
  /// layout, which saves a copy of the rows that stay on their GPU.
  ChunkSource(ExecutionContext& context, xgboost::DMatrix* matrix, ChunkPlan plan,
              ChunkCallbacks callbacks);

  [[nodiscard]] std::size_t Rows() const override { return shape_.Rows(); }
  [[nodiscard]] std::size_t Columns() const override { return shape_.Columns(); }
  [[nodiscard]] std::size_t Values() const override { return shape_.Values(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override {
    return shape_.Categorical();
  }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override;
  void ForEachChunk(std::function<void(Chunk const&)> const& visit) const override;
  [[nodiscard]] SourceChecks ChecksNeeded() const override { return plan_.checks; }
  void ReportProgress(std::size_t n_cells) const override;

 private:
  using Visit = std::function<void(std::size_t index, std::size_t first_row, ChunkArrays const&)>;

  /// Goes through all chunks once, and checks each against the plan.
  void Pass(Visit const& visit) const;
  /// The callback's JSON for a chunk. The index after the last tells it that the pass has ended.
  [[nodiscard]] char const* Describe(std::size_t index) const;
  /// Checks a chunk's categories against the matrix's, or adopts them if they are the first.
  [[nodiscard]] Recoding MatchCategories(xgboost::Json const& description) const;

  ExecutionContext& context_;
  xgboost::DMatrix* matrix_;
  DMatrixSource shape_;
  ChunkPlan plan_;
  ChunkCallbacks callbacks_;
  /// The hash of each page in the first pass, by its first row. Later passes must match it.
  mutable std::map<std::size_t, std::size_t> page_hashes_;
};

}  // namespace shardwood::adapter
