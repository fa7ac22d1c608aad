#include "runtime/error.h"
#include "runtime/team.h"
#include "tree/grow/leaves.h"
#include "tree/histogram/magnitudes.h"
#include "tree/partition/partition.h"

namespace shardwood {
namespace {

/// Finds the node in which each row of a shard ends up, as numbered in the `NodeTable`.
template <BinFormat kFormat>
struct LeafFinder {
  BinsView bins;
  std::size_t offset;
  bool have_moved;

  SHARDWOOD_HD std::uint32_t operator()(TreeView const& tree, std::size_t row) const {
    auto position = kRoot;
    if (have_moved) {
      auto const* const all = tree.positions + offset;
      position = tree.has_short_positions
                     ? static_cast<std::uint32_t>(reinterpret_cast<ShortPosition const*>(all)[row])
                     : all[row];
    }
    return NodeAt(MoveRow<kFormat>(tree, bins, row, position).position);
  }
};

/// Calls `work(finder, n_rows)` for each of a rank's shards.
template <typename Work>
void ForEachFinder(LeafRows const& rows, int rank, Work const& work) {
  auto& workspace = *(*rows.workspaces)[rank];
  workspace.ForEachShard([&](ShardView const& shard) {
    DispatchFormat(workspace.view.format, [&](auto format) {
      work(LeafFinder<decltype(format)::value>{shard.bins, shard.offset, rows.have_moved},
           std::size_t{shard.n_rows});
    });
  });
}

template <typename Finder, typename Visit>
struct AtLeaf {
  TreeView tree;
  Finder find;
  Visit visit;

  SHARDWOOD_HD void operator()(std::size_t row) const { visit(find.offset + row, find(tree, row)); }
};

/// Queues `visit(row, node)` for each of a rank's rows, in the last tree.
template <typename Visit>
void ForEachRow(LeafRows const& rows, int rank, Stream& stream, Visit const& visit) {
  auto const& all = (*rows.workspaces)[rank]->view;
  auto const last = all.OfTree(all.trees.count - 1);
  ForEachFinder(rows, rank, [&]<typename Finder>(Finder find, std::size_t n_rows) {
    ForEach(stream, n_rows, AtLeaf<Finder, Visit>{last, find, visit});
  });
}

struct AddUploadedValues {
  float const* values;
  std::size_t count;
  float* margins;  ///< The tree's first output.
  std::size_t n_margins;

  SHARDWOOD_HD void operator()(std::size_t row, std::size_t node) const {
    for (std::size_t k = 0; k < count; ++k)
      margins[row * n_margins + k] += values[node * count + k];
  }
};

/// An item is one of the batch's outputs for one row, so that a warp writes neighbouring margins.
template <typename Finder>
struct AddRecordedValues {
  TreeView trees;
  Finder find;
  float learning_rate;
  std::uint32_t n_outputs;
  float* margins;  ///< The batch's first output.
  std::size_t n_margins;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const row = n_outputs == 1 ? item : item / n_outputs;
    auto const output = static_cast<std::uint32_t>(item - row * n_outputs);
    // An output is a target of all trees if they have vector leaves, and otherwise a group of
    // trees.
    bool const is_target = trees.nodes.n_targets > 1;
    auto const& batch = trees.trees;
    auto const end = (is_target ? 1 : output + 1) * batch.n_parallel - batch.index;
    auto& margin = margins[(find.offset + row) * n_margins + output];
    auto sum = margin;
    // A group's trees add to the margin in order, as they would one after the other.
    for (auto i = end - std::min(end, batch.n_parallel); i < std::min(end, batch.count); ++i) {
      auto const tree = trees.OfTree(i);
      sum += tree.nodes.Targets(find(tree, row))[is_target ? output : 0].Value(learning_rate);
    }
    margin = sum;
  }
};

struct StoreLeaf {
  int const* leaves;
  int* out;

  SHARDWOOD_HD void operator()(std::size_t row, std::size_t node) const { out[row] = leaves[node]; }
};

/// Sums into one of several copies of a [leaf][target] table, so that few atomics collide.
struct SumByLeaf {
  int const* leaves;
  GradientView gradients;
  FixedPointScale const* scales;
  std::size_t table_size;
  std::size_t n_copies;
  GradientSum* tables;

  SHARDWOOD_HD void operator()(std::size_t row, std::size_t node) const {
    auto* const sums = tables + row / kDefaultGrain % n_copies * table_size +
                       std::size_t{gradients.n_targets} * leaves[node];
    for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
      auto const units = scales[target].ToUnits(gradients.Of(target)[row]);
      AtomicAdd(&sums[target].grad, units.grad);
      AtomicAdd(&sums[target].hess, units.hess);
    }
  }
};

}  // namespace

void AddLeaves(LeafRows const& rows, Tree const& tree, Column<float>* margins) {
  std::vector<float> values;
  values.reserve(rows.leaves.size() * tree.n_outputs);
  for (auto const leaf : rows.leaves) {
    for (std::size_t k = 0; k < tree.n_outputs; ++k)
      values.push_back(tree.values[leaf * tree.n_outputs + k]);
  }
  margins->Rows()->Devices().Run([&](int rank, Stream& stream) {
    if (margins->Rows()->RowsOn(rank) == 0) return;
    auto& workspace = *(*rows.workspaces)[rank];
    workspace.leaf_values.Reserve(stream, values.size());
    workspace.leaf_values.Upload(values);
    ForEachRow(rows, rank, stream,
               AddUploadedValues{workspace.leaf_values.Data(), tree.n_outputs,
                                 margins->On(rank) + workspace.view.trees.group, margins->Width()});
  });
}

void AddLeavesFromNodeTable(LeafRows const& rows, float learning_rate, Column<float>* margins) {
  margins->Rows()->Devices().Run([&](int rank, Stream& stream) {
    if (margins->Rows()->RowsOn(rank) == 0) return;
    auto const& view = (*rows.workspaces)[rank]->view;
    auto const& batch = view.trees;
    auto const n_outputs =
        DivRoundUp(batch.index + batch.count, batch.n_parallel) * view.nodes.n_targets;
    ForEachFinder(rows, rank, [&]<typename Finder>(Finder find, std::size_t n_rows) {
      ForEach(stream, n_rows * n_outputs,
              AddRecordedValues<Finder>{view, find, learning_rate, n_outputs,
                                        margins->On(rank) + batch.group, margins->Width()});
    });
  });
}

std::vector<int> LeafOfEachRow(LeafRows const& rows) {
  Column<int> const result{rows.bins->Rows(), 1};
  result.Rows()->Devices().Run([&](int rank, Stream& stream) {
    Buffer<int> const leaves{stream, rows.leaves};
    ForEachRow(rows, rank, stream, StoreLeaf{leaves.Data(), result.On(rank)});
  });
  return result.ToHost();
}

void RefitLeaves(Communicator& comm, LeafRows const& rows, GradientSlice gradients,
                 TreeParams const& params, Tree* tree) {
  auto const& layout = *rows.bins->Rows();
  auto const counts = layout.Devices().Reduce(comm, Op::kSum, gradients.count * kClassesPerTarget,
                                              [&](int rank, Stream& stream, std::int64_t* out) {
                                                CountMagnitudes(stream, gradients.On(rank),
                                                                layout.RowsOn(rank), out);
                                              });
  std::vector<FixedPointScale> scales;
  for (std::size_t target = 0; target < gradients.count; ++target) {
    scales.push_back(ChooseScale(SoloTeam{}, &counts[target * kClassesPerTarget], params.split));
    if (!scales.back().finite)
      Fail("A gradient or hessian for the leaf values is NaN or infinite.");
  }

  auto const size = tree->Nodes() * gradients.count;
  auto const n_copies = std::min<std::size_t>(DivRoundUp(std::size_t{1} << 16, size),
                                              DivRoundUp(layout.TotalRows(), kDefaultGrain));
  auto const words = layout.Devices().Reduce(
      comm, Op::kSum, 2 * size * n_copies, [&](int rank, Stream& stream, std::int64_t* out) {
        Buffer<int> const leaves{stream, rows.leaves};
        Buffer<FixedPointScale> const own_scales{stream, scales};
        ForEachRow(rows, rank, stream,
                   SumByLeaf{leaves.Data(), gradients.On(rank), own_scales.Data(), size, n_copies,
                             reinterpret_cast<GradientSum*>(out)});
      });
  tree->n_outputs = gradients.count;
  tree->values.resize(size);
  for (std::size_t i = 0; i < size; ++i) {
    GradientSum sum{0, 0};
    for (auto at = 2 * i; at < words.size(); at += 2 * size)
      sum = sum + GradientSum{words[at], words[at + 1]};
    tree->values[i] =
        Weight(params.split, scales[i % gradients.count].FromUnits(sum)) * params.learning_rate;
  }
}

}  // namespace shardwood
