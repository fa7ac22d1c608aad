#include "runtime/error.h"
#include "runtime/team.h"
#include "tree/grow/leaves.h"
#include "tree/histogram/magnitudes.h"
#include "tree/partition/partition.h"

namespace shardwood {
namespace {

/// With `kEachTree`, a row goes through the trees of a batch in order, so that those of one group
/// add to its margin as they would one after the other.
template <BinFormat kFormat, bool kEachTree, typename Visit>
struct AtLeaf {
  TreeView trees;
  BinsView bins;
  std::size_t offset;
  bool have_moved;
  Visit visit;

  SHARDWOOD_HD void InTree(TreeView const& tree, std::size_t row) const {
    auto position = kRoot;
    if (have_moved) {
      auto const* const all = tree.positions + offset;
      position = tree.has_short_positions
                     ? static_cast<std::uint32_t>(reinterpret_cast<ShortPosition const*>(all)[row])
                     : all[row];
    }
    visit(tree, offset + row, NodeAt(MoveRow<kFormat>(tree, bins, row, position).position));
  }

  SHARDWOOD_HD void operator()(std::size_t row) const {
    if constexpr (kEachTree) {
      for (std::uint32_t i = 0; i < trees.trees.count; ++i) InTree(trees.OfTree(i), row);
    } else {
      InTree(trees, row);
    }
  }
};

/// Queues `visit(tree, row, node)` for each of a rank's rows, in the last tree or in each. `node`
/// is where the row ends up, as numbered in the `NodeTable`.
template <bool kEachTree = false, typename Visit>
void ForEachRow(LeafRows const& rows, int rank, Stream& stream, Visit const& visit) {
  auto& workspace = *(*rows.workspaces)[rank];
  auto const& all = workspace.view;
  auto const trees = kEachTree ? all : all.OfTree(all.trees.count - 1);
  workspace.ForEachShard([&](ShardView const& shard) {
    DispatchFormat(trees.format, [&](auto format) {
      ForEach(stream, shard.n_rows,
              AtLeaf<decltype(format)::value, kEachTree, Visit>{trees, shard.bins, shard.offset,
                                                                rows.have_moved, visit});
    });
  });
}

struct UploadedValues {
  float const* values;
  std::uint32_t count;

  SHARDWOOD_HD float operator()(TreeView const&, std::size_t node, std::uint32_t k) const {
    return values[node * count + k];
  }
};

struct RecordedValues {
  float learning_rate;
  std::uint32_t count;

  SHARDWOOD_HD float operator()(TreeView const& tree, std::uint32_t node, std::uint32_t k) const {
    return tree.nodes.Targets(node)[k].Value(learning_rate);
  }
};

template <typename Values>
struct AddValues {
  Values values;
  float* margins;
  std::size_t n_margins;

  SHARDWOOD_HD void operator()(TreeView const& tree, std::size_t row, std::uint32_t node) const {
    for (std::uint32_t k = 0; k < values.count; ++k)
      margins[row * n_margins + tree.trees.group + k] += values(tree, node, k);
  }
};

/// `values_on(workspace, stream)` returns a functor that gives the values of each node on that
/// device.
template <bool kEachTree, typename ValuesOn>
void AddToMargins(LeafRows const& rows, Column<float>* margins, ValuesOn const& values_on) {
  margins->Rows()->Devices().Run([&](int rank, Stream& stream) {
    if (margins->Rows()->RowsOn(rank) == 0) return;
    auto const values = values_on(*(*rows.workspaces)[rank], stream);
    ForEachRow<kEachTree>(rows, rank, stream,
                          AddValues<decltype(values)>{values, margins->On(rank), margins->Width()});
  });
}

struct StoreLeaf {
  int const* leaves;
  int* out;

  SHARDWOOD_HD void operator()(TreeView const&, std::size_t row, std::size_t node) const {
    out[row] = leaves[node];
  }
};

/// Sums into one of several copies of a [leaf][target] table, so that few atomics collide.
struct SumByLeaf {
  int const* leaves;
  GradientView gradients;
  FixedPointScale const* scales;
  std::size_t table_size;
  std::size_t n_copies;
  GradientSum* tables;

  SHARDWOOD_HD void operator()(TreeView const&, std::size_t row, std::size_t node) const {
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
  AddToMargins<false>(rows, margins, [&](Workspace& workspace, Stream& stream) {
    workspace.leaf_values.Reserve(stream, values.size());
    workspace.leaf_values.Upload(values);
    return UploadedValues{workspace.leaf_values.Data(), static_cast<std::uint32_t>(tree.n_outputs)};
  });
}

void AddLeavesFromNodeTable(LeafRows const& rows, float learning_rate, Column<float>* margins) {
  auto const& view = rows.workspaces->front()->view;
  auto const values_on = [&](Workspace const&, Stream&) {
    return RecordedValues{learning_rate, view.nodes.n_targets};
  };
  if (view.trees.count == 1) return AddToMargins<false>(rows, margins, values_on);
  AddToMargins<true>(rows, margins, values_on);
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
