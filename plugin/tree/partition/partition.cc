#include "tree/partition/partition.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr std::uint32_t kTileRows = 4096;

/// The result of `Descend` for every one-byte code at every node that a step splits. Looking it up
/// takes a fraction of the instructions.
class MoveTable {
 public:
  static constexpr std::size_t kCodes = 256;

  /// Whether there are enough rows to repay filling the table.
  static bool Pays(TreeView const& tree, SplitBatch batch) {
    return tree.format == BinFormat::kBytes && 2 * (kCodes * batch.count + batch.FirstNode()) <=
                                                   std::size_t{tree.most_rows} * tree.n_shards;
  }

  MoveTable(TreeView const& tree, SplitBatch batch)
      : outcomes_(kCodes * (batch.count + 1)), entries_(batch.FirstNode()) {
    ParallelFor(batch.count, 8, [&](std::size_t i) {
      auto const left = batch.FirstNode() + 2 * static_cast<std::uint32_t>(i);
      if (tree.nodes[left].role == NodeRole::kUnused) return;
      auto const node = tree.nodes[left].parent;
      auto const rule = tree.partition_rules[node];
      auto const first = static_cast<std::uint32_t>(kCodes * (i + 1));
      entries_[node] = {rule.column, left - node, first};
      for (std::uint32_t code = 0; code < kCodes; ++code) {
        auto const move = Descend(tree.nodes, rule, code, node);
        outcomes_[first + code] = {static_cast<std::uint8_t>(move.position - left),
                                   static_cast<std::uint8_t>(move.listed)};
      }
    });
  }

  /// Returns a function that does what `MoveRow` does.
  [[nodiscard]] auto Mover() const {
    return [entries = entries_.data(), outcomes = outcomes_.data()](
               BinsView const& bins, std::size_t row, std::uint32_t position) {
      auto const& entry = entries[NodeAt(position)];
      auto const& outcome =
          outcomes[entry.first_outcome + bins.CodeAt<BinFormat::kBytes>(row, entry.feature, 0)];
      return RowMove{position + entry.to_left + outcome.right,
                     outcome.listed & IsSampled(position)};
    };
  }

 private:
  struct Outcome {
    std::uint8_t right;
    std::uint8_t listed;
  };
  /// A node that is not split has all zeros. That points to the first `kCodes` outcomes, which are
  /// zeros too, so its rows stay where they are.
  struct alignas(16) NodeEntry {
    std::uint32_t feature;
    std::uint32_t to_left;  ///< The left child's number minus the node's.
    std::uint32_t first_outcome;
  };

  std::vector<Outcome> outcomes_;
  std::vector<NodeEntry> entries_;
};

/// Moves `kTileRows` rows of a shard, from `begin` on, and appends them to their nodes' lists.
template <typename Mover>
void PartitionTile(TreeView const& tree, SplitBatch batch, bool first, std::uint32_t shard_index,
                   std::uint32_t begin, Mover const mover) {
  auto const shard = tree.shards[shard_index];
  std::size_t const end = std::min(shard.n_rows, begin + kTileRows);
  auto* const positions = tree.positions + shard.offset;
  for (std::size_t row = begin; first && row < end; ++row) {
    positions[row] = FirstPosition(tree, shard.offset + row);
  }
  std::array<std::uint32_t, kTileRows> is_listed;
#pragma GCC unroll 2
  for (std::size_t row = begin; row < end; ++row) {
    auto const move = mover(shard.bins, row, positions[row]);
    positions[row] = move.position;
    is_listed[row - begin] = move.listed;
  }
  // This is a loop of its own because the address of its store depends on all rows before. In the
  // loop above, each row's loads could have to wait for that address.
  std::array<std::uint32_t, kTileRows> listed;
  std::size_t n_listed = 0;
#pragma GCC unroll 4
  for (std::size_t row = begin; row < end; ++row) {
    listed[n_listed] = row;
    n_listed += is_listed[row - begin];
  }

  // For each node, first the tile's number of rows, and then the next free place in its list.
  std::array<std::uint32_t, 2 * kMaxSplitsPerStep> next;
  std::fill_n(next.begin(), batch.Nodes(), 0);
  for (std::size_t i = 0; i < n_listed; ++i) ++next[positions[listed[i]] - batch.FirstNode()];
  for (std::uint32_t i = 0; i < batch.Nodes(); ++i) {
    if (next[i] > 0) next[i] = ReserveInList(tree, batch.FirstNode() + i, shard_index, next[i]);
  }
  auto* const list = tree.row_lists + shard.offset;
  for (std::size_t i = 0; i < n_listed; ++i) {
    list[next[positions[listed[i]] - batch.FirstNode()]++] = listed[i];
  }
}

}  // namespace

void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::PartitionRows(stream, tree, batch, first);
#endif
  stream.BeginCpuLaunch();
  std::size_t const tiles = DivRoundUp(tree.most_rows, kTileRows);
  auto const partition = [&](auto const& mover) {
    ParallelFor(tiles * tree.n_shards, 1, [&](std::size_t tile) {
      PartitionTile(tree, batch, first, tile / tiles, tile % tiles * kTileRows, mover);
    });
  };
  if (MoveTable::Pays(tree, batch)) return partition(MoveTable{tree, batch}.Mover());
  DispatchFormat(tree.format, [&](auto format) {
    partition([tree](BinsView const& bins, std::size_t row, std::uint32_t position) {
      return MoveRow<decltype(format)::value>(tree, bins, row, position);
    });
  });
}

}  // namespace shardwood
