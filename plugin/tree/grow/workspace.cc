#include "tree/grow/workspace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/test_switches.h"
#include "tree/histogram/histogram.h"
#include "tree/histogram/occupancy.h"
#include "tree/partition/partition.h"

namespace shardwood {

Workspace::Workspace(Stream& stream, int rank, BinnedMatrix const& bins, TreeParams const& params)
    : stream_{stream},
      bins_version_{bins.Version()},
      constraints_{params.constraints},
      max_cat_to_onehot_{params.split.max_cat_to_onehot},
      is_only_device_{bins.Rows()->Devices().Size() == 1},
      positions_{stream, bins.Rows()->RowsOn(rank), Contents::kRows},
      lists_{stream, stream.IsSpill() ? 0 : Rows()} {
  view.format = bins.Format();
  view.positions = positions_.Data();
  view.lists = lists_.Data();
  DescribeFeatures(bins.Summary());
  DescribeInteractions();

  for (auto const& shard : bins.Rows()->ShardsOn(rank)) {
    shards_.push_back({bins.On(shard), shard.offset, static_cast<std::uint32_t>(shard.Size())});
    view.most_rows = std::max(view.most_rows, shards_.back().n_rows);
  }
  shards_on_device_ = {stream, std::span<ShardView const>{shards_}};
  view.shards = shards_on_device_.Data();
  view.n_shards = view.range_pitch = static_cast<std::uint32_t>(shards_.size());
  if (stream.IsSpill() && !shards_.empty()) {
    stream.Synchronize();
    pages_.emplace(stream, shards_);
  }
  spare_bytes = stream.FreeBytes();
}

void Workspace::Sweep(Routing routing, Jobs routed, Jobs built) {
  if (built.IsRoot() && view.marks != nullptr) {
    // The root has values in every bin, and its total in the last cell.
    stream_.Fill(view.marks, 0xFF, view.MarkWords() * sizeof(std::uint32_t));
  }
  auto const work = [&](TreeView const& tree) {
    if (tree.most_rows == 0) return;
    if (built.IsRoot()) SumRoot(stream_, tree, pages_ ? tree.most_rows : Rows());
    if (routing != Routing::kNone) RouteRows(stream_, tree, routed, routing == Routing::kFirst);
    BuildHistograms(stream_, tree, built);
  };
  if (pages_) {
    pages_->ForEachPage(view, work);
  } else {
    work(view);
  }
}

void Workspace::ForEachShard(std::function<void(ShardView const&)> const& work) {
  if (pages_) {
    pages_->ForEachPage(work);
  } else {
    std::ranges::for_each(shards_, work);
  }
}

void Workspace::DescribeFeatures(FeatureSummary const& summary) {
  auto const n_features = summary.cuts.Features();
  auto monotone = constraints_.monotone;
  if (monotone.size() > n_features) {
    Fail("monotone_constraints has ", monotone.size(), " entries, but the matrix has only ",
         n_features, " features.");
  }
  auto const& weights = constraints_.feature_weights;
  if (!weights.empty() && weights.size() != n_features) {
    Fail("feature_weights has ", weights.size(), " entries, but the matrix has ", n_features,
         " features.");
  }
  monotone.resize(n_features);

  std::vector<Feature> features;
  for (std::size_t index = 0; index < n_features; ++index) {
    auto const n_bins = summary.cuts.Bins(index);
    auto kind = FeatureKind::kNumeric;
    if (summary.categorical[index] != 0) {
      kind = n_bins < max_cat_to_onehot_ ? FeatureKind::kOneHot : FeatureKind::kPartition;
      view.nodes.category_words = std::max(view.nodes.category_words, DivRoundUp(n_bins, 32));
    }
    features.push_back({summary.cuts.starts[index], n_bins, view.n_sorted, kind,
                        static_cast<std::int8_t>(std::clamp(monotone[index], -1, 1))});
    view.n_sorted += kind == FeatureKind::kPartition ? n_bins : 0;
    most_bins_ = std::max(most_bins_, n_bins);
    view.has_monotone = view.has_monotone || monotone[index] != 0;
  }
  features_ = {stream_, std::span<Feature const>{features}};
  feature_weights_ = {stream_, std::span{weights}};
  view.features = features_.Data();
  view.feature_weights = feature_weights_.Data();
  view.n_features = static_cast<std::uint32_t>(n_features);
  view.n_bins = summary.cuts.starts.back();
  view.table_features = FeaturesPerTable(summary.cuts);
}

void Workspace::DescribeInteractions() {
  if (!constraints_.limits_interactions) return;
  auto const& groups = constraints_.interactions;
  auto const words = groups.size() / 32 + 1;
  std::vector<std::uint32_t> bits(view.n_features * words);
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (auto const feature : groups[group]) {
      if (feature >= view.n_features) {
        Fail("interaction_constraints names feature ", feature, ", but the matrix has only ",
             view.n_features, " features.");
      }
      bits[feature * words + group / 32] |= 1U << group % 32;
    }
  }
  feature_groups_ = {stream_, std::span<std::uint32_t const>{bits}};
  view.feature_groups = feature_groups_.Data();
  view.nodes.group_words = static_cast<std::uint32_t>(words);
}

bool Workspace::Fits(BinnedMatrix const& bins, TreeParams const& params) const {
  return bins_version_ == bins.Version() && constraints_ == params.constraints &&
         max_cat_to_onehot_ == params.split.max_cat_to_onehot;
}

void Workspace::Begin(TreeParams const& params, GradientView gradients, bool is_sampled,
                      RandomKey key) {
  view.params = params.split;
  if (params.split.rules.one_target_is_scalar && gradients.n_targets == 1) {
    view.params.vector_leaves = false;
  }
  view.gradients = gradients;
  view.is_sampled = is_sampled;
  view.key = key;
  view.nodes.n_targets = gradients.n_targets;
  view.first_searched = 0;
  view.n_searched = view.n_features;
  scales_.Reserve(stream_, gradients.n_targets);
  view.scales = scales_.Data();
  magnitudes.Reserve(stream_, std::size_t{gradients.n_targets} * kClassesPerTarget);
  magnitudes.Zero();
}

void Workspace::ReserveNodes(std::size_t n_nodes) {
  auto const rounded = std::bit_ceil(n_nodes);
  records.Grow(stream_, rounded * view.nodes.Stride());
  rules_.Grow(stream_, rounded);
  ranges_.Grow(stream_, rounded * view.n_shards);
  view.nodes.data = records.Data();
  view.rules = rules_.Data();
  view.ranges = ranges_.Data();
}

void Workspace::ReserveSlots(std::size_t n_slots, std::size_t most_slots) {
  histograms_.Grow(stream_, std::min(std::bit_ceil(n_slots), most_slots) * view.SlotSize());
  view.histograms = histograms_.Data();
  auto const n_words = WantsMarks() ? histograms_.Size() / view.SlotSize() * view.MarkWords() : 0;
  if (marks_.Size() != n_words) {
    Buffer<std::uint32_t> all_set{stream_, n_words};  // Any bin may hold anything.
    stream_.Fill(all_set.Data(), 0xFF, all_set.Span().size_bytes());
    marks_ = std::move(all_set);
  }
  view.marks = marks_.Data();
}

bool Workspace::WantsMarks() const {
  // One thread searches a feature, which pays once there is work for this many.
  constexpr std::size_t kLeastFeatures = 2048;
  // An exchange moves every bin anyway.
  if (view.format != BinFormat::kSparse || !is_only_device_ || Communicator::Current() != nullptr ||
      view.params.vector_leaves || view.nodes.category_words > 0) {
    return false;
  }
  return GetSwitchOr(Switch::kMarks, view.n_bins >= kLeastFeatures * most_bins_ ? 2 : 1) == 2;
}

void Workspace::ClearSlots(std::size_t first, std::size_t count) {
  if (view.marks != nullptr) return ClearMarked(stream_, view, first, count);
  histograms_.Zero(first * view.SlotSize(), count * view.SlotSize());
}

void Workspace::ReserveStep(std::size_t n_nodes) {
  auto const& params = view.params;
  bool const samples_columns =
      params.colsample_bytree < 1 || params.colsample_bylevel < 1 || params.colsample_bynode < 1;
  candidates_.Reserve(stream_, n_nodes * view.n_features);
  column_keys_.Reserve(stream_, samples_columns ? n_nodes * view.n_features : 0);
  sorted_.Reserve(stream_, n_nodes * view.n_sorted);
  sorted_sums_.Reserve(stream_, n_nodes * view.n_sorted * view.nodes.n_targets);
  view.candidates = candidates_.Data();
  view.column_keys = samples_columns ? column_keys_.Data() : nullptr;
  view.sorted = sorted_.Data();
  view.sorted_sums = sorted_sums_.Data();
}

}  // namespace shardwood
