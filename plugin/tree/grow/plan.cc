#include "tree/grow/plan.h"

#include <algorithm>
#include <deque>

#include "runtime/error.h"

namespace shardwood {
namespace {

Tree::Split DescribeSplit(Records const& nodes, std::uint32_t node, int id,
                          FeatureSummary const& features) {
  auto const& record = nodes[node];
  auto const feature = record.best.feature;
  Tree::Split split{id, feature, 0, {}, record.default_left, record.best.gain};
  if (features.categorical[feature] != 0) {
    split.categories.assign(nodes.Categories(node),
                            nodes.Categories(node) + DivRoundUp(features.cuts.Bins(feature), 32));
  } else {
    split.threshold = record.bin == 0
                          ? static_cast<float>(-kInfinity)
                          : features.cuts.values[features.cuts.starts[feature] + record.bin - 1];
  }
  return split;
}

}  // namespace

std::vector<std::uint32_t> ReplayOrder(Records const& nodes, TreeParams const& params) {
  struct Waiting {
    float gain;
    std::size_t id;
    std::uint32_t node;

    bool operator<(Waiting const& other) const {
      return gain != other.gain ? gain < other.gain : id > other.id;
    }
  };
  std::deque<Waiting> queue;  // A heap under lossguide, and else in order of arrival.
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

bool Planner::HasFinalChildren(Node const& node) const {
  return node.depth + 1 == params_.split.max_depth;
}

std::uint32_t Planner::TakeJob(Records const& nodes, std::uint32_t node) {
  if (next_job_ == kMaxJobs) {
    Fail("A tree would have more than ", kMaxJobs, " leaves. Set max_depth or max_leaves.");
  }
  nodes[node].left = 2 * next_job_;
  return next_job_++;
}

Step Planner::Next(Records const& nodes, Jobs done) {
  auto const consider = [&](std::uint32_t node) {
    if (nodes[node].left == 0 && !HasFinalChildren(nodes[node])) wanted_.push_back(node);
  };
  if (params_.max_leaves == 0) {
    for (auto node = done.FirstNode(); node < done.FirstNode() + done.Nodes(); ++node) {
      if (IsSplittable(nodes, node, params_.split)) consider(node);
    }
  } else if (wanted_.empty()) {
    for (auto const node : ReplayOrder(nodes, params_)) consider(node);
  }

  // When the slots run out, all but the first quarter are given up at once. Those hold the largest
  // nodes, since the heavier child inherits a slot. The newest nodes go first, because their
  // histograms are the likeliest to be there still.
  auto const n_kept = static_cast<std::uint32_t>(n_slots_ / 4);
  if (next_slot_ + 2 > n_slots_) {
    next_slot_ = n_kept;
    first_stored_job_ = next_job_;
  }
  Step step{{next_job_, 0}, {next_slot_}};
  for (; !wanted_.empty() && step.jobs.count < kMaxJobsPerStep; ++step.jobs.count) {
    auto const node = wanted_.back();
    bool const subtract = nodes[node].slot < n_kept || node / 2 >= first_stored_job_;
    auto const end_slot = next_slot_ + (subtract ? 1 : 2);
    if (end_slot > n_slots_) break;
    wanted_.pop_back();
    step.orders.push_back({node, TakeJob(nodes, node), next_slot_, subtract});
    step.slots.push_back(next_slot_ = end_slot);
  }
  return step;
}

Step Planner::Last(Records const& nodes) {
  Step step{{next_job_, 0}};
  for (auto const node : ReplayOrder(nodes, params_)) {
    if (nodes[node].left == 0) step.orders.push_back({node, TakeJob(nodes, node), 0, false});
  }
  step.jobs.count = static_cast<std::uint32_t>(step.orders.size());
  return step;
}

Tree Assemble(Records const& nodes, std::size_t n_nodes, TreeParams const& params,
              FeatureSummary const& features, std::vector<int>* out_leaves) {
  Tree tree{nodes.n_targets, nodes.n_targets};
  auto& ids = *out_leaves;
  ids.assign(n_nodes, -1);
  auto const append = [&](std::uint32_t node) {
    ids[node] = static_cast<int>(tree.Nodes());
    auto& cover = tree.covers.emplace_back(0);
    for (auto const& target : std::span{nodes.Targets(node), nodes.n_targets}) {
      cover += target.cover;
      tree.weights.push_back(target.weight);
      tree.own_weights.push_back(target.own_weight);
      tree.values.push_back(target.Value(params.learning_rate));
    }
  };
  append(kRoot);
  for (auto const node : ReplayOrder(nodes, params)) {
    tree.splits.push_back(DescribeSplit(nodes, node, ids[node], features));
    append(nodes[node].left);
    append(nodes[node].left + 1);
  }
  // What the order did not reach belongs to the leaf above it. Parents come before their children.
  for (std::uint32_t node = 0; node < n_nodes; ++node) {
    if (ids[node] < 0) ids[node] = nodes[node].role == Role::kUnused ? 0 : ids[nodes[node].parent];
  }
  return tree;
}

}  // namespace shardwood
