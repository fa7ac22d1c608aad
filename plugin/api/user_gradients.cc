#include "api/user_gradients.h"

#include <array>
#include <utility>
#include <vector>

#include "data/input/chunk_arrays.h"
#include "data/input/pieces.h"
#include "runtime/error.h"

namespace shardwood::api {
namespace {

/// One target's gradient and hessian side by side. Each row then has the form of a `GradientPair`.
ChunkArrays PairsOf(ExecutionContext& context, GradientArrays const& arrays, std::size_t target) {
  std::vector<ArrayBlock> columns;
  for (auto const* table : {&arrays.grad, &arrays.hess}) {
    table->ForEachBlock({target, 1}, [&](ArrayBlock const& block, std::size_t /*column*/) {
      columns.push_back(block);
    });
  }
  return ChunkArrays::Dense(context, {"The gradient", std::move(columns)}, arrays.owner);
}

}  // namespace

void CheckGradientRows(std::size_t gradient_rows, std::size_t matrix_rows) {
  if (gradient_rows == matrix_rows) return;
  Fail("Mismatching size: there are gradients for ", gradient_rows, " rows, but the matrix has ",
       matrix_rows, ".");
}

void ReadGradients(GradientArrays const& arrays, LayoutPtr const& layout, Gradients* out) {
  auto const n_targets = arrays.grad.Columns();
  out->Reserve(layout, 1, n_targets);
  for (std::size_t target = 0; target < n_targets; ++target) {
    auto const pairs = PairsOf(layout->Devices().GetContext(), arrays, target);
    ForEachPiece(*layout, pairs.AsChunk(0, 0), {0, 2}, [&](Piece const& piece) {
      piece.stream.CopyFrom(piece.stream, out->On(piece.rank, target) + piece.rank_row,
                            piece.rows.dense, piece.rows.n_rows * sizeof(GradientPair));
    });
  }
}

void WriteMargins(Column<float> const& margins, Table const& out, Device* owner) {
  auto const& layout = *margins.Rows();
  auto const width = margins.Width();
  auto* const cells = WritableCells(out, layout.Rows(), width);
  if (owner == nullptr) return margins.Download({cells, layout.Rows() * width});

  auto& target = layout.Devices().GetContext().On(*owner);
  WaitForTables(target, std::array{&out});
  for (auto const& shard : layout.Shards()) {
    auto& source = layout.Devices().At(shard.rank);
    StreamScope const scope{source};
    target.WaitFor(source);
    CopyBetween(target, cells + shard.begin * width, source, margins.On(shard),
                shard.Size() * width * sizeof(float));
  }
  target.Synchronize();
}

}  // namespace shardwood::api
