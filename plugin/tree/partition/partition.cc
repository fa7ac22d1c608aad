#include "tree/partition/partition.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/stats.h"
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

using TileRows = std::array<std::uint32_t, kTileRows>;

/// The nodes that a step splits. Late in a deep or lopsided tree they hold few of the rows, and it
/// is quicker to pick those out than to put every row through its node's rule.
class SplitNodes {
 public:
  SplitNodes(TreeView const& tree, SplitBatch batch) : lowest_{batch.FirstNode()} {
    std::vector<std::uint32_t> nodes;
    std::size_t n_held = 0;
    for (auto left = batch.FirstNode(); left < batch.FirstNode() + batch.Nodes(); left += 2) {
      if (tree.nodes[left].role == NodeRole::kUnused) continue;
      lowest_ = std::min(lowest_, nodes.emplace_back(tree.nodes[left].parent));
      for (std::uint32_t shard = 0; shard < tree.n_shards; ++shard) {
        n_held += tree.Range(left + 1, shard).end - tree.Range(left, shard).begin;
      }
    }
    std::size_t n_rows = 0;
    for (std::uint32_t shard = 0; shard < tree.n_shards; ++shard) {
      n_rows += tree.shards[shard].n_rows;
    }
    // With sampling, the ranges only estimate the rows. That can change the speed, but no result.
    if (3 * n_held >= n_rows) return;
    is_split_.resize(batch.FirstNode());
    for (auto const node : nodes) is_split_[node] = 1;
  }

  [[nodiscard]] bool HoldFewRows() const { return !is_split_.empty(); }

  /// Writes those of the rows [begin, end) that lie in one of the nodes, and returns how many.
  std::size_t Pick(std::uint32_t const* positions, std::size_t begin, std::size_t end,
                   TileRows& picked) const {
    // Most leaves are older than all these nodes. Vector instructions rule out a group at once.
    constexpr std::size_t kGroup = 32;
    auto const lowest = static_cast<std::int32_t>(lowest_);
    auto const may_hold_some = [&](std::uint32_t const* group) {
      std::int32_t count = 0;
      for (std::size_t i = 0; i < kGroup; ++i) {
        count += static_cast<std::int32_t>(NodeAt(group[i])) >= lowest ? 1 : 0;
      }
      return count > 0;
    };
    auto const* const is_split = is_split_.data();
    std::size_t n_picked = 0;
    for (auto first = begin; first < end; first += kGroup) {
      if (first + kGroup <= end && !may_hold_some(positions + first)) continue;
#pragma GCC unroll 4
      for (auto row = first; row < std::min(end, first + kGroup); ++row) {
        picked[n_picked] = row;
        n_picked += is_split[NodeAt(positions[row])];
      }
    }
    return n_picked;
  }

 private:
  std::uint32_t lowest_;
  std::vector<std::uint8_t> is_split_;  ///< [node]. Empty unless they hold few rows.
};

/// Moves the rows `row_at(0)` to `row_at(n - 1)`. Writes those that belong in their new node's
/// list, and returns how many.
template <typename RowAt, typename Mover>
std::size_t MoveRows(BinsView const bins, std::uint32_t* positions, std::size_t n,
                     RowAt const row_at, Mover const mover, TileRows& listed) {
  AddStat(Stat::kCpuRowsRouted, static_cast<std::int64_t>(n));
  TileRows is_listed;
#pragma GCC unroll 2
  for (std::size_t i = 0; i < n; ++i) {
    std::size_t const row = row_at(i);
    auto const move = mover(bins, row, positions[row]);
    positions[row] = move.position;
    is_listed[i] = move.listed;
  }
  // This is a loop of its own because the address of its store depends on all rows before. In the
  // loop above, each row's loads could have to wait for that address.
  std::size_t n_listed = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < n; ++i) {
    listed[n_listed] = row_at(i);
    n_listed += is_listed[i];
  }
  return n_listed;
}

/// Moves `kTileRows` rows of a shard, from `begin` on, and appends them to their nodes' lists.
template <typename Mover>
void PartitionTile(TreeView const& tree, SplitBatch batch, SplitNodes const& split_nodes,
                   bool first, std::uint32_t shard_index, std::uint32_t begin, Mover const mover) {
  auto const shard = tree.shards[shard_index];
  std::size_t const end = std::min(shard.n_rows, begin + kTileRows);
  if (begin >= end) return;
  auto* const positions = tree.positions + shard.offset;
  for (std::size_t row = begin; first && row < end; ++row) {
    positions[row] = FirstPosition(tree, shard.offset + row);
  }
  TileRows listed;
  std::size_t n_listed = 0;
  if (split_nodes.HoldFewRows()) {
    TileRows picked;
    auto const n_picked = split_nodes.Pick(positions, begin, end, picked);
    auto const row_at = [&](std::size_t i) { return picked[i]; };
    n_listed = MoveRows(shard.bins, positions, n_picked, row_at, mover, listed);
  } else {
    auto const row_at = [=](std::size_t i) { return begin + i; };
    n_listed = MoveRows(shard.bins, positions, end - begin, row_at, mover, listed);
  }
  if (n_listed == 0) return;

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

void PartitionOnCpu(TreeView const& tree, SplitBatch batch, bool first) {
  std::size_t const tiles = DivRoundUp(tree.most_rows, kTileRows);
  SplitNodes const split_nodes{tree, batch};
  auto const partition = [&](auto const& mover) {
    ParallelFor(tiles * tree.n_shards, 1, [&](std::size_t tile) {
      PartitionTile(tree, batch, split_nodes, first, tile / tiles, tile % tiles * kTileRows, mover);
    });
  };
  if (MoveTable::Pays(tree, batch)) return partition(MoveTable{tree, batch}.Mover());
  DispatchFormat(tree.format, [&](auto format) {
    partition([tree](BinsView const& bins, std::size_t row, std::uint32_t position) {
      return MoveRow<decltype(format)::value>(tree, bins, row, position);
    });
  });
}

}  // namespace

void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::PartitionRows(stream, tree, batch, first);
#endif
  stream.BeginCpuLaunch();
  for (std::uint32_t i = 0; i < tree.trees.count; ++i) PartitionOnCpu(tree.OfTree(i), batch, first);
}

}  // namespace shardwood
