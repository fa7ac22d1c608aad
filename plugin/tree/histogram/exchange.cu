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

  [[nodiscard]] SHARDWOOD_HD NodeTable From(int rank) const {
    auto table = nodes;
    table.data = data + std::size_t{batch.Nodes()} * rank * nodes.Stride();
    return table;
  }
};

struct AdoptBestSplit {
  GatheredNodes gathered;
  int n_ranks;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const index = static_cast<std::uint32_t>(item);
    auto& own = gathered.nodes[gathered.batch.FirstNode() + index];
    if (own.role < NodeRole::kBuilt) return;
    // Lower ranks have lower features, so keeping the first of equal gains follows
    // `BetterCandidate`.
    int best = 0;
    for (int rank = 1; rank < n_ranks; ++rank) {
      if (gathered.From(rank)[index].best.gain > gathered.From(best)[index].best.gain) best = rank;
    }
    memcpy(&own, &gathered.From(best)[index], gathered.nodes.Stride());
  }
};

}  // namespace

HistogramExchange::HistogramExchange(DeviceGroup& group, bool is_distributed, Tuning const& tuning,
                                     Workspaces const& workspaces, Cuts const& cuts)
    : group_{group},
      workspaces_{workspaces},
      // With halves, a spill device would fetch its rows twice.
      can_divide_{group.Size() > 1 && !group.Spills() && !is_distributed},
      overlap_bytes_{tuning.overlap_bytes} {
  if (!can_divide_ || workspaces[0]->view.SlotSize() * sizeof(GradientSum) < tuning.scatter_bytes) {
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

void HistogramExchange::Build(Communicator& comm, Step const& step, PartitionPass pass,
                              std::function<void(Workspace&, Stream&)> const& before) {
  auto const& shape = workspaces_[0]->view;
  std::size_t const n_slots = step.slots.back() - step.slots.front();
  auto const bytes = n_slots * shape.SlotSize() * sizeof(GradientSum);
  // Where each part of the step starts among its splits, and then the end.
  std::vector<std::uint32_t> bounds{0, step.batch.count};
  if (can_divide_ && step.batch.count > 1 && bytes >= overlap_bytes_) {
    bounds = {0, step.batch.count / 2, step.batch.count};
  }

  // A part's packets are laid out [rank][slot][target][cell], and follow the earlier part's.
  auto const slot_cells = packet_cells_ * shape.nodes.n_targets;
  auto const block_cells = [&](std::size_t part) {
    return (step.slots[bounds[part + 1]] - step.slots[bounds[part]]) * slot_cells;
  };
  auto const packets = [&](Workspace const& workspace, std::size_t part) {
    return workspace.packets.Data() +
           (part == 0 ? 0 : block_cells(0) * group_.Size() * kWordsPerSum);
  };
  auto const copy = [&](Stream& stream, Workspace const& workspace, std::size_t part, int owner,
                        bool pack) {
    ForEach(stream, block_cells(part),
            CopyPackets{workspace.view.Histogram(step.slots[bounds[part]]), workspace.view.n_bins,
                        first_bins_[owner], first_bins_[owner + 1],
                        reinterpret_cast<GradientSum*>(packets(workspace, part)) +
                            owner * block_cells(part),
                        packet_cells_, pack});
  };

  for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
    group_.Run([&](int rank, Stream& stream) {
      auto& workspace = *workspaces_[rank];
      if (part == 0) {
        before(workspace, stream);
        workspace.packets.Reserve(stream, n_slots * slot_cells * group_.Size() * kWordsPerSum);
      }
      workspace.PartitionAndBuild(
          part == 0 ? pass : PartitionPass::kNone, step.batch,
          {step.batch.first + bounds[part], bounds[part + 1] - bounds[part]});
      for (int owner = 0; IsScattered() && owner < group_.Size(); ++owner) {
        copy(stream, workspace, part, owner, true);
      }
    });
    NvtxRange const range{"exchange"};
    auto const first_slot = step.slots[bounds[part]];
    if (IsScattered()) {
      group_.ReduceScatter([&](int rank) { return packets(*workspaces_[rank], part); },
                           block_cells(part) * kWordsPerSum);
    } else {
      group_.AllReduce(
          comm, Op::kSum,
          [&](int rank) {
            return reinterpret_cast<std::int64_t*>(workspaces_[rank]->view.Histogram(first_slot));
          },
          (step.slots[bounds[part + 1]] - first_slot) * shape.SlotSize() * kWordsPerSum);
    }
  }
  group_.Join(comm);
  if (!IsScattered()) return;
  group_.Run([&](int rank, Stream& stream) {
    for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
      copy(stream, *workspaces_[rank], part, rank, false);
    }
  });
}

void HistogramExchange::Search(Communicator& comm, SplitBatch batch, bool then_split) {
  group_.Run([&](int rank, Stream& stream) {
    auto& workspace = *workspaces_[rank];
    workspace.ReserveStep(batch.Nodes());
    {
      NvtxRange const range{"search"};
      if (batch.IsRoot()) FinishRoot(stream, workspace.view);
      SampleColumns(stream, workspace.view, batch);
      SearchFeatures(stream, workspace.view, batch);
    }
    NvtxRange const range{"choice"};
    ChooseSplits(stream, workspace.view, batch, then_split && !IsScattered());
  });
  if (!IsScattered()) return;
  ShareBestSplits(comm, batch);
  if (then_split) {
    group_.Run([&](int rank, Stream& stream) { SplitAll(stream, workspaces_[rank]->view, batch); });
  }
}

void HistogramExchange::ShareBestSplits(Communicator& comm, SplitBatch batch) {
  NvtxRange const range{"exchange splits"};
  auto const row_bytes = batch.Nodes() * workspaces_[0]->view.nodes.Stride();
  auto const n_words = row_bytes * group_.Size() / sizeof(std::int64_t);
  auto const gathered = [&](int rank) {
    return GatheredNodes{workspaces_[rank]->view.nodes, batch,
                         reinterpret_cast<std::byte*>(workspaces_[rank]->packets.Data())};
  };
  group_.Run([&](int rank, Stream& stream) {
    auto& workspace = *workspaces_[rank];
    workspace.packets.Reserve(stream, n_words);
    workspace.packets.Zero(0, n_words);
    stream.CopyFrom(stream, gathered(rank).From(rank).data,
                    &workspace.view.nodes[batch.FirstNode()], row_bytes);
  });
  group_.AllReduce(
      comm, Op::kSum, [&](int rank) { return workspaces_[rank]->packets.Data(); }, n_words);
  group_.Join(comm);
  group_.Run([&](int rank, Stream& stream) {
    ForEach(stream, batch.Nodes(), AdoptBestSplit{gathered(rank), group_.Size()});
  });
}

}  // namespace shardwood
