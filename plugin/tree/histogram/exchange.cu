#include <algorithm>
#include <cstring>

#include "runtime/for_each.h"
#include "runtime/nvtx.h"
#include "tree/histogram/exchange.h"

namespace shardwood {
namespace {

constexpr std::size_t kWordsPerSum = sizeof(GradientSum) / sizeof(std::int64_t);

/// Copies one rank's share of consecutive histograms into packets, or with `pack` false back out of
/// them. A packet's last cell carries the root's total, which every rank needs.
struct CopyPackets {
  GradientSum* histograms;
  std::size_t n_bins;
  std::size_t first_bin;
  std::size_t end_bin;
  GradientSum* packets;
  std::size_t packet_cells;
  bool pack;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const cell = i % packet_cells;
    bool const is_total = cell == packet_cells - 1;
    if (!is_total && first_bin + cell >= end_bin) {
      if (pack) packets[i] = {0, 0};
      return;
    }
    auto& bin =
        histograms[i / packet_cells * (n_bins + 1) + (is_total ? n_bins : first_bin + cell)];
    (pack ? packets[i] : bin) = pack ? bin : packets[i];
  }
};

/// Every rank's version of a step's nodes, laid out [rank][node]. Each rank writes its own row and
/// zeroes the others, so that a summing all-reduce gathers them. Versions differ only in their best
/// split, so a rank can adopt the whole record of the winner.
struct GatheredNodes {
  NodeTable nodes;
  SplitBatch batch;
  std::byte* data;

  [[nodiscard]] SHARDWOOD_HD NodeTable From(int rank, std::uint32_t tree = 0) const {
    auto table = nodes;
    table.data = data + std::size_t{batch.Nodes()} * rank * nodes.pitch;
    return table.OfTree(tree);
  }
};

/// An item is one node of one tree.
struct AdoptBestSplit {
  GatheredNodes gathered;
  int n_ranks;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const index = static_cast<std::uint32_t>(item % gathered.batch.Nodes());
    auto const tree = static_cast<std::uint32_t>(item / gathered.batch.Nodes());
    auto const version = [&](int rank) -> Node const& { return gathered.From(rank, tree)[index]; };
    auto& own = gathered.nodes.OfTree(tree)[gathered.batch.FirstNode() + index];
    if (own.role < NodeRole::kBuilt) return;
    // Lower ranks have lower features, so keeping the first of equal gains follows
    // `BetterCandidate`.
    int best = 0;
    for (int rank = 1; rank < n_ranks; ++rank) {
      if (version(rank).best.gain > version(best).best.gain) best = rank;
    }
    memcpy(&own, &version(best), gathered.nodes.RecordBytes());
  }
};

}  // namespace

HistogramExchange::HistogramExchange(DeviceGroup const& group, Communicator const& comm,
                                     Tuning const& tuning, Workspaces const& workspaces,
                                     Cuts const& cuts)
    : workspaces_{workspaces},
      // With halves, a spill device would fetch its rows twice.
      can_halve_{!group.IsAlone(comm) && !group.MayStream(comm)},
      overlap_bytes_{tuning.overlap_bytes} {
  if (!can_halve_ || comm.IsDistributed() ||
      workspaces[0]->view.slot_pitch * sizeof(GradientSum) < tuning.scatter_bytes) {
    return;
  }
  // Each rank gets whole features, with about equal numbers of bins.
  std::uint32_t first = 0;
  first_bins_.push_back(0);
  for (int rank = 0; rank < group.Size(); ++rank) {
    auto const fair_end = std::size_t{cuts.starts.back()} * (rank + 1) / group.Size();
    auto const end = static_cast<std::uint32_t>(
        std::lower_bound(cuts.starts.begin(), cuts.starts.end(), fair_end) - cuts.starts.begin());
    workspaces[rank]->view.first_searched = first;
    workspaces[rank]->view.n_searched = end - first;
    packet_cells_ = std::max<std::size_t>(packet_cells_, cuts.starts[end] - cuts.starts[first] + 1);
    first_bins_.push_back(cuts.starts[end]);
    first = end;
  }
}

void HistogramExchange::Build(GroupRank& self, PartitionPass pass, SplitBatch partitioned,
                              Step const& step) const {
  auto& stream = self.GetStream();
  auto& workspace = *workspaces_[self.Rank()];
  auto const& view = workspace.view;
  auto const n_ranks = self.Group().Size();
  std::size_t const n_slots = step.slots.back() - step.slots.front();
  auto const bytes = n_slots * view.slot_pitch * sizeof(GradientSum);
  // Where each part of the step starts among its splits, and then the end.
  std::vector<std::uint32_t> bounds{0, step.batch.count};
  if (can_halve_ && step.batch.count > 1 && bytes >= overlap_bytes_) {
    bounds = {0, step.batch.count / 2, step.batch.count};
  }
  auto const slots_of = [&](std::size_t part) -> std::size_t {
    return step.slots[bounds[part + 1]] - step.slots[bounds[part]];
  };
  auto const histograms = [&](std::size_t part) {
    return view.Histogram(step.slots[bounds[part]]);
  };

  // A part's packets are laid out [rank][slot][tree][target][cell], and follow the earlier part's.
  auto const slot_cells = packet_cells_ * view.nodes.n_targets * view.trees.count;
  workspace.packets.Reserve(stream, n_slots * slot_cells * n_ranks * kWordsPerSum);
  auto const block_cells = [&](std::size_t part) { return slots_of(part) * slot_cells; };
  auto const packets = [&](std::size_t part) {
    return workspace.packets.Data() + (part == 0 ? 0 : block_cells(0) * n_ranks * kWordsPerSum);
  };
  auto const copy = [&](std::size_t part, int owner, bool pack) {
    ForEach(stream, block_cells(part),
            CopyPackets{histograms(part), view.n_bins, first_bins_[owner], first_bins_[owner + 1],
                        reinterpret_cast<GradientSum*>(packets(part)) + owner * block_cells(part),
                        packet_cells_, pack});
  };

  for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
    workspace.PartitionAndBuild(part == 0 ? pass : PartitionPass::kNone, partitioned,
                                {step.batch.first + bounds[part], bounds[part + 1] - bounds[part]});
    NvtxRange const range{"exchange"};
    if (IsScattered()) {
      for (int owner = 0; owner < n_ranks; ++owner) copy(part, owner, true);
      self.ReduceScatter(packets(part), block_cells(part) * kWordsPerSum);
    } else {
      self.AllReduce(Op::kSum, reinterpret_cast<std::int64_t*>(histograms(part)),
                     slots_of(part) * view.slot_pitch * kWordsPerSum);
    }
  }
  self.WaitForCollectives();
  for (std::size_t part = 0; IsScattered() && part + 1 < bounds.size(); ++part) {
    copy(part, self.Rank(), false);
  }
}

void HistogramExchange::Search(GroupRank& self, SplitBatch batch, bool then_split) const {
  auto& stream = self.GetStream();
  auto& workspace = *workspaces_[self.Rank()];
  workspace.ReserveStep(batch.Nodes());
  {
    NvtxRange const range{"search"};
    if (batch.IsRoot()) FinishRoot(stream, workspace.view);
    SampleColumns(stream, workspace.view, batch);
    SearchFeatures(stream, workspace.view, batch);
  }
  {
    NvtxRange const range{"choice"};
    ChooseSplits(stream, workspace.view, batch, then_split && !IsScattered());
  }
  if (!IsScattered()) return;
  ShareBestSplits(self, batch);
  if (then_split) SplitAll(stream, workspace.view, batch);
}

void HistogramExchange::ShareBestSplits(GroupRank& self, SplitBatch batch) const {
  NvtxRange const range{"exchange splits"};
  auto& stream = self.GetStream();
  auto& workspace = *workspaces_[self.Rank()];
  auto const& nodes = workspace.view.nodes;
  auto const row_bytes = batch.Nodes() * nodes.pitch;
  auto const n_words = row_bytes * self.Group().Size() / sizeof(std::int64_t);
  workspace.packets.Reserve(stream, n_words);
  workspace.packets.Zero(0, n_words);
  GatheredNodes const gathered{nodes, batch,
                               reinterpret_cast<std::byte*>(workspace.packets.Data())};
  stream.CopyFrom(stream, gathered.From(self.Rank()).data, &nodes[batch.FirstNode()], row_bytes);
  self.AllReduce(Op::kSum, workspace.packets.Data(), n_words);
  self.WaitForCollectives();
  ForEach(stream, std::size_t{batch.Nodes()} * workspace.view.trees.count,
          AdoptBestSplit{gathered, self.Group().Size()});
}

}  // namespace shardwood
