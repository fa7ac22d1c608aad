#include <algorithm>
#include <cstring>

#include "collective/communicator.h"
#include "runtime/for_each.h"
#include "tree/histogram/exchange.h"

namespace shardwood {
namespace {

constexpr std::size_t kWordsPerSum = sizeof(Sum) / sizeof(std::int64_t);

/// Whether exchanges are worth scattering and halving. Streamed rows would be fetched twice.
bool IsSplittable(DeviceGroup const& group) {
  return group.Size() > 1 && !group.Spills() && Communicator::Current() == nullptr;
}

/// Copies one rank's bins between consecutive histograms and their packets. A packet's last cell
/// carries the root's total.
struct CopyPackets {
  Sum* histograms;
  std::size_t n_bins;
  std::size_t first_bin;
  std::size_t end_bin;
  Sum* packets;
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

/// Records of the same node differ between ranks only in their split, so whole records are offered.
/// Each rank fills its own row of `offers`, [rank][node], and summing the rows gathers them.
struct Offers {
  Records nodes;
  Jobs jobs;
  std::byte* offers;

  [[nodiscard]] SHARDWOOD_HD Records From(int rank) const {
    auto records = nodes;
    records.data = offers + std::size_t{jobs.Nodes()} * rank * nodes.Stride();
    return records;
  }
};

struct AdoptBestOffer {
  Offers offers;
  int n_ranks;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const index = static_cast<std::uint32_t>(item);
    auto& own = offers.nodes[offers.jobs.FirstNode() + index];
    if (own.role < Role::kBuilt) return;
    // Features ascend with the rank, so the first of the largest gains is the better candidate.
    int best = 0;
    for (int rank = 1; rank < n_ranks; ++rank) {
      if (offers.From(rank)[index].best.gain > offers.From(best)[index].best.gain) best = rank;
    }
    memcpy(&own, &offers.From(best)[index], offers.nodes.Stride());
  }
};

}  // namespace

HistogramExchange::HistogramExchange(DeviceGroup& group, Workspaces const& spaces, Cuts const& cuts)
    : group_{group}, spaces_{spaces} {
  auto const slot_bytes = static_cast<std::int64_t>(spaces[0]->view.SlotSize() * sizeof(Sum));
  if (!IsSplittable(group) || slot_bytes < GetSwitchOr(Switch::kScatterBytes, 1 << 20)) return;
  std::uint32_t first = 0;
  first_bins_.push_back(0);
  for (int rank = 0; rank < group.Size(); ++rank) {
    auto const fair_end = std::size_t{cuts.starts.back()} * (rank + 1) / group.Size();
    auto const end = static_cast<std::uint32_t>(
        std::lower_bound(cuts.starts.begin(), cuts.starts.end(), fair_end) - cuts.starts.begin());
    spaces[rank]->view.first_searched = first;
    spaces[rank]->view.n_searched = end - first;
    packet_cells_ = std::max<std::size_t>(packet_cells_, cuts.starts[end] - cuts.starts[first] + 1);
    first_bins_.push_back(cuts.starts[end]);
    first = end;
  }
}

void HistogramExchange::Build(Step const& step, Routing routing,
                              std::function<void(Workspace&, Stream&)> const& before) {
  auto const& shape = spaces_[0]->view;
  std::size_t const n_slots = step.slots.back() - step.slots.front();
  auto const bytes = static_cast<std::int64_t>(n_slots * shape.SlotSize() * sizeof(Sum));
  std::vector<std::uint32_t> bounds{0, step.jobs.count};
  if (IsSplittable(group_) && step.jobs.count > 1 &&
      bytes >= GetSwitchOr(Switch::kOverlapBytes, 2 << 20)) {
    bounds = {0, step.jobs.count / 2, step.jobs.count};
  }

  // A part's packets are laid out [rank][slot][target][cell], and follow the earlier part's.
  auto const slot_cells = packet_cells_ * shape.nodes.n_targets;
  auto const block_cells = [&](std::size_t part) {
    return (step.slots[bounds[part + 1]] - step.slots[bounds[part]]) * slot_cells;
  };
  auto const packets = [&](Workspace const& space, std::size_t part) {
    return space.packets.Data() + (part == 0 ? 0 : block_cells(0) * group_.Size() * kWordsPerSum);
  };
  auto const copy = [&](Stream& stream, Workspace const& space, std::size_t part, int owner,
                        bool pack) {
    ForEach(stream, block_cells(part),
            CopyPackets{space.view.Histogram(step.slots[bounds[part]]), space.view.n_bins,
                        first_bins_[owner], first_bins_[owner + 1],
                        reinterpret_cast<Sum*>(packets(space, part)) + owner * block_cells(part),
                        packet_cells_, pack});
  };

  for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
    group_.Run([&](int rank, Stream& stream) {
      auto& space = *spaces_[rank];
      if (part == 0) {
        before(space, stream);
        space.packets.Reserve(stream, n_slots * slot_cells * group_.Size() * kWordsPerSum);
      }
      space.Sweep(part == 0 ? routing : Routing::kNone, step.jobs,
                  {step.jobs.first + bounds[part], bounds[part + 1] - bounds[part]});
      for (int owner = 0; IsScattered() && owner < group_.Size(); ++owner) {
        copy(stream, space, part, owner, true);
      }
    });
    auto const first_slot = step.slots[bounds[part]];
    if (IsScattered()) {
      group_.ReduceScatter([&](int rank) { return packets(*spaces_[rank], part); },
                           block_cells(part) * kWordsPerSum);
    } else {
      group_.AllReduce(
          Op::kSum,
          [&](int rank) {
            return reinterpret_cast<std::int64_t*>(spaces_[rank]->view.Histogram(first_slot));
          },
          (step.slots[bounds[part + 1]] - first_slot) * shape.SlotSize() * kWordsPerSum);
    }
  }
  group_.Join();
  if (!IsScattered()) return;
  group_.Run([&](int rank, Stream& stream) {
    for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
      copy(stream, *spaces_[rank], part, rank, false);
    }
  });
}

void HistogramExchange::Search(Jobs jobs, bool then_split) {
  group_.Run([&](int rank, Stream& stream) {
    auto& space = *spaces_[rank];
    space.ReserveStep(jobs.Nodes());
    if (jobs.IsRoot()) FinishRoot(stream, space.view);
    SampleColumns(stream, space.view, jobs);
    SearchFeatures(stream, space.view, jobs);
    ChooseSplits(stream, space.view, jobs, then_split && !IsScattered());
  });
  if (!IsScattered()) return;
  ShareBestSplits(jobs);
  if (then_split) {
    group_.Run([&](int rank, Stream& stream) { SplitAll(stream, spaces_[rank]->view, jobs); });
  }
}

void HistogramExchange::ShareBestSplits(Jobs jobs) {
  auto const row_bytes = jobs.Nodes() * spaces_[0]->view.nodes.Stride();
  auto const n_words = row_bytes * group_.Size() / sizeof(std::int64_t);
  auto const offers = [&](int rank) {
    return Offers{spaces_[rank]->view.nodes, jobs,
                  reinterpret_cast<std::byte*>(spaces_[rank]->packets.Data())};
  };
  group_.Run([&](int rank, Stream& stream) {
    auto& space = *spaces_[rank];
    space.packets.Reserve(stream, n_words);
    space.packets.Zero(0, n_words);
    stream.CopyFrom(stream, offers(rank).From(rank).data, &space.view.nodes[jobs.FirstNode()],
                    row_bytes);
  });
  group_.AllReduce(Op::kSum, [&](int rank) { return spaces_[rank]->packets.Data(); }, n_words);
  group_.Join();
  group_.Run([&](int rank, Stream& stream) {
    ForEach(stream, jobs.Nodes(), AdoptBestOffer{offers(rank), group_.Size()});
  });
}

}  // namespace shardwood
