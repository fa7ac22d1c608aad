#include "tree/grow/plan.h"

#include <algorithm>
#include <deque>

#include "runtime/error.h"

namespace shardwood {
std::vector<std::uint32_t> ReplaySplitOrder(NodeTable const& nodes, TreeParams const& params) {
  struct Waiting {
    float gain;
    std::size_t id;  ///< XGBoost's. Of equal gains, the lower id is split first.
    std::uint32_t node;

    bool operator<(Waiting const& other) const {
      return gain != other.gain ? gain < other.gain : id > other.id;
    }
  };
  std::deque<Waiting> queue;  // A heap under lossguide, and otherwise first in, first out.
  auto const offer = [&](std::uint32_t node, std::size_t id) {
    if (!IsSplittable(nodes, node, params.split)) return;
    queue.push_back({nodes[node].best.gain, id, node});
    if (params.lossguide) std::push_heap(queue.begin(), queue.end());
  };
  std::vector<std::uint32_t> order;
  auto const most =
      params.max_leaves > 0 ? static_cast<std::size_t>(params.max_leaves) - 1 : SIZE_MAX;
  for (offer(kRoot, 0); !queue.empty() && order.size() < most;) {
    auto const left = nodes[order.emplace_back(queue.front().node)].left;
    if (params.lossguide) {
      std::pop_heap(queue.begin(), queue.end());
      queue.pop_back();
    } else {
      queue.pop_front();
    }
    if (left == 0) continue;
    offer(left, 2 * order.size() - 1);
    offer(left + 1, 2 * order.size());
  }
  return order;
}

bool StepPlanner::HasFinalChildren(Node const& node) const {
  return node.depth + 1 == params_.split.max_depth;
}

std::uint32_t StepPlanner::NumberSplit(NodeTable const& nodes, std::uint32_t node) {
  if (next_split_ == kMaxSplits) {
    Fail("A tree would have more than ", kMaxSplits,
         " leaves. Keep max_leaves between 1 and that.");
  }
  nodes[node].left = 2 * next_split_;
  return next_split_++;
}

Step StepPlanner::Next(NodeTable const& nodes, SplitBatch done) {
  auto const consider = [&](std::uint32_t node) {
    if (nodes[node].left == 0 && !HasFinalChildren(nodes[node])) wanted_.push_back(node);
  };
  if (params_.max_leaves == 0) {
    for (auto node = done.FirstNode(); node < done.FirstNode() + done.Nodes(); ++node) {
      if (IsSplittable(nodes, node, params_.split)) consider(node);
    }
  } else if (wanted_.empty()) {
    for (auto const node : ReplaySplitOrder(nodes, params_)) consider(node);
  }

  // When the slots run out, all but the first quarter are given up at once, and used again. That
  // quarter holds the largest nodes, because the heavier child inherits its parent's slot. The
  // newest nodes are split first, because their histograms are the likeliest to be stored still.
  auto const n_kept = static_cast<std::uint32_t>(n_slots_ / 4);
  if (next_slot_ + 2 > n_slots_) {
    next_slot_ = n_kept;
    first_stored_split_ = next_split_;
  }
  Step step{{next_split_, 0}, {next_slot_}};
  for (; !wanted_.empty() && step.batch.count < kMaxSplitsPerStep; ++step.batch.count) {
    auto const node = wanted_.back();
    // A node that has lost its histogram needs a slot for each child, since both are built.
    bool const subtract = nodes[node].slot < n_kept || node / 2 >= first_stored_split_;
    auto const end_slot = next_slot_ + (subtract ? 1 : 2);
    if (end_slot > n_slots_) break;
    wanted_.pop_back();
    step.tasks.push_back({node, NumberSplit(nodes, node), next_slot_, subtract});
    step.slots.push_back(next_slot_ = end_slot);
  }
  return step;
}

Step StepPlanner::Last(NodeTable const& nodes) {
  Step step{{next_split_, 0}};
  for (auto const node : ReplaySplitOrder(nodes, params_)) {
    if (nodes[node].left == 0) step.tasks.push_back({node, NumberSplit(nodes, node), 0, false});
  }
  step.batch.count = static_cast<std::uint32_t>(step.tasks.size());
  return step;
}

}  // namespace shardwood
