#include "tree/grow/workspace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "data/layout/memory_model.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "tree/every_field.h"
#include "tree/histogram/histogram.h"
#include "tree/histogram/occupancy.h"
#include "tree/partition/partition.h"
#include "tree/split/category_ends.h"

namespace shardwood {

Workspace::Key Workspace::Key::For(BinnedMatrix const& bins, TreeParams const& params,
                                   Tuning const& tuning, bool is_distributed) {
  return WithEveryField<Key>(Set<&Key::bins_version>(bins.Version()),
                             Set<&Key::group>(&bins.Rows()->Devices()),
                             Set<&Key::is_distributed>(is_distributed), Set<&Key::tuning>(tuning),
                             Set<&Key::constraints>(params.constraints),
                             Set<&Key::max_cat_to_onehot>(params.split.max_cat_to_onehot),
                             Set<&Key::max_cat_threshold>(params.split.max_cat_threshold));
}

Workspace::Workspace(Stream& stream, int rank, BinnedMatrix const& bins, Key key)
    : stream_{stream},
      key_{std::move(key)},
      positions_{stream, bins.Rows()->RowsOn(rank), Contents::kRows},
      row_lists_{stream, stream.IsSpill() ? 0 : positions_.Size()} {
  view.format = bins.Format();
  view.row_pitch = positions_.Size();
  DescribeFeatures(bins.Summary());
  DescribeInteractions();

  for (auto const& shard : bins.Rows()->ShardsOn(rank)) {
    shards_.push_back({bins.On(shard), shard.offset, static_cast<std::uint32_t>(shard.Size())});
    view.most_rows = std::max(view.most_rows, shards_.back().n_rows);
  }
  shards_on_device_ = {stream, std::span<ShardView const>{shards_}};
  view.shards = shards_on_device_.Data();
  view.n_shards = view.range_pitch = static_cast<std::uint32_t>(shards_.size());
  auto& device = stream.GetDevice();
  spare_bytes = device.FreeBytes();
  if (stream.IsSpill()) {
    // Pages will take most of what is free now, and leave the histograms of two devices their
    // share.
    spare_bytes = std::min(spare_bytes, 2 * HistogramBytesWithin(device.HeldBytes() + spare_bytes));
  }
}

std::size_t Workspace::BytesPerSlot(std::size_t n_targets) const {
  auto const n_parts = n_targets > 1 ? kVectorSearchParts : 1;
  return view.TargetSize() * n_targets * sizeof(GradientSum) +
         view.n_features * (n_parts * sizeof(SplitCandidate) + sizeof(std::uint64_t)) +
         view.n_sorted * (sizeof(SortedCategory) + n_targets * sizeof(GradientSum));
}

void Workspace::PreparePages(std::size_t n_slots) {
  if (!stream_.IsSpill() || shards_.empty()) return;
  auto const n_targets = view.nodes.n_targets;
  // This device and its GPU each take as much.
  auto const growth_bytes = 2 * n_slots * BytesPerSlot(n_targets);
  if (!pages_ || n_targets != paged_targets_ || growth_bytes > paged_growth_bytes_) {
    pages_.reset();
    stream_.Synchronize();  // The pipeline reads the bins' offsets on the host.
    pages_.emplace(stream_, shards_, n_targets, RoomForPages(stream_, growth_bytes));
    paged_targets_ = n_targets;
    paged_growth_bytes_ = growth_bytes;
  }
  pages_->ForgetGradients();
  view.positions = pages_->Positions() != nullptr ? pages_->Positions() : positions_.Data();
}

void Workspace::PartitionAndBuild(PartitionPass pass, SplitBatch partitioned, SplitBatch built) {
  if (built.IsRoot() && view.occupancy != nullptr) {
    // The root has values in every bin, and its total in the last cell.
    stream_.Fill(view.occupancy, 0xFF, view.OccupancyWords() * sizeof(std::uint32_t));
  }
  bool const bins_give_total = view.complete_feature < view.n_features;
  auto const work = [&](TreeView const& tree) {
    if (tree.most_rows == 0) return;
    if (built.IsRoot() && !bins_give_total)
      SumRoot(stream_, tree, pages_ ? tree.most_rows : Rows());
    if (pass != PartitionPass::kNone) {
      NvtxRange const range{"partition"};
      PartitionRows(stream_, tree, partitioned, pass == PartitionPass::kFirst);
    }
    NvtxRange const range{"histogram"};
    BuildHistograms(stream_, tree, built);
  };
  if (pages_) {
    pages_->ForEachPage(view, work);
  } else {
    work(view);
  }
  if (built.IsRoot() && bins_give_total) SumRootFromBins(stream_, view);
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
  auto monotone = key_.constraints.monotone;
  if (monotone.size() > n_features) {
    Fail("monotone_constraints has ", monotone.size(), " entries, but the matrix has only ",
         n_features, " features.");
  }
  auto const& weights = key_.constraints.feature_weights;
  if (!weights.empty() && weights.size() != n_features) {
    Fail("feature_weights has ", weights.size(), " entries, but the matrix has ", n_features,
         " features.");
  }
  monotone.resize(n_features);

  std::vector<Feature> features;
  view.complete_feature = static_cast<std::uint32_t>(n_features);
  for (std::size_t index = 0; index < n_features; ++index) {
    auto const n_bins = summary.cuts.Bins(index);
    auto kind = FeatureKind::kNumeric;
    if (summary.categorical[index] != 0) {
      kind = n_bins < key_.max_cat_to_onehot ? FeatureKind::kOneHot : FeatureKind::kPartition;
      view.nodes.category_words = std::max(view.nodes.category_words, DivRoundUp(n_bins, 32));
    }
    features.push_back({summary.cuts.starts[index], n_bins, view.n_sorted, kind,
                        static_cast<std::int8_t>(std::clamp(monotone[index], -1, 1))});
    if (kind == FeatureKind::kPartition) {
      view.n_sorted += 2 * RoomPerEnd(n_bins, key_.max_cat_threshold);
    }
    if (kind == FeatureKind::kNumeric && summary.has_missing[index] == 0) {
      view.complete_feature = static_cast<std::uint32_t>(index);
    }
    most_bins_ = std::max(most_bins_, n_bins);
    view.has_monotone = view.has_monotone || monotone[index] != 0;
  }
  features_ = {stream_, std::span<Feature const>{features}};
  feature_weights_ = {stream_, std::span{weights}};
  view.features = features_.Data();
  view.feature_weights = feature_weights_.Data();
  view.n_features = static_cast<std::uint32_t>(n_features);
  view.n_bins = summary.cuts.starts.back();
  if (view.format == BinFormat::kSparse) return;
  auto const starts = TableStarts(summary.cuts);
  table_starts_ = {stream_, std::span{starts}};
  view.table_starts = table_starts_.Data();
  view.n_tables = static_cast<std::uint32_t>(starts.size() - 1);
}

void Workspace::DescribeInteractions() {
  if (!key_.constraints.limits_interactions) return;
  auto const& sets = key_.constraints.interactions;
  auto const words = sets.size() / 32 + 1;
  std::vector<std::uint32_t> bits(view.n_features * words);
  for (std::size_t set = 0; set < sets.size(); ++set) {
    for (auto const feature : sets[set]) {
      if (feature >= view.n_features) {
        Fail("interaction_constraints names feature ", feature, ", but the matrix has only ",
             view.n_features, " features.");
      }
      bits[feature * words + set / 32] |= 1U << set % 32;
    }
  }
  feature_interactions_ = {stream_, std::span<std::uint32_t const>{bits}};
  view.feature_interactions = feature_interactions_.Data();
  view.nodes.interaction_words = static_cast<std::uint32_t>(words);
}

void Workspace::Begin(TreeParams const& params, GradientView gradients, bool is_sampled,
                      TreeBatch trees) {
  view.params = params.split;
  if (params.split.rules.one_target_is_scalar && gradients.n_targets == 1) {
    view.params.vector_leaves = false;
  }
  view.gradients = gradients;
  view.is_sampled = is_sampled;
  view.has_short_positions = false;
  view.trees = trees;
  view.nodes.n_targets = gradients.n_targets;
  view.nodes.pitch = view.nodes.RecordBytes() * trees.count;
  view.slot_pitch = view.SlotSize() * trees.count;
  view.first_searched = 0;
  view.n_searched = view.n_features;
  if (!stream_.IsSpill()) {
    positions_.Reserve(stream_, Rows() * trees.count);
    row_lists_.Reserve(stream_, Rows() * trees.count);
  }
  auto const n_scales = std::size_t{gradients.n_targets} * trees.count;
  // A head start reads the last tree's scales. Zeros match no real one.
  if (scales_.Size() < n_scales) scales_ = Buffer<FixedPointScale>::Zeros(stream_, n_scales);
  magnitudes_.Reserve(stream_, n_scales * kClassesPerTarget);
  view.positions = positions_.Data();
  view.row_lists = row_lists_.Data();
  view.scales = scales_.Data();
  view.magnitudes = magnitudes_.Data();
}

void Workspace::ReserveNodes(std::size_t n_nodes) {
  auto const rounded = std::bit_ceil(n_nodes);
  node_table.Grow(stream_, rounded * view.nodes.pitch);
  partition_rules_.Grow(stream_, rounded * view.trees.count);
  ranges_.Grow(stream_, rounded * view.trees.count * view.n_shards);
  view.node_pitch = static_cast<std::uint32_t>(rounded);
  view.nodes.data = node_table.Data();
  view.partition_rules = partition_rules_.Data();
  view.ranges = ranges_.Data();
}

void Workspace::ReserveSlots(std::size_t n_slots, std::size_t most_slots) {
  // The old histograms stay until they are copied. So where there is room, the last enlargement
  // comes while they are still small.
  auto const doubled = std::min(std::bit_ceil(n_slots), most_slots);
  bool const takes_all = doubled > most_slots / 8 &&
                         most_slots * view.slot_pitch * sizeof(GradientSum) <= spare_bytes / 2;
  histograms_.Grow(stream_, (takes_all ? most_slots : doubled) * view.slot_pitch);
  view.histograms = histograms_.Data();
  auto const n_words =
      WantsOccupancyBitmaps() ? histograms_.Size() / view.SlotSize() * view.OccupancyWords() : 0;
  if (occupancy_.Size() != n_words) {
    // Nothing is known of what the slots hold, so every bin counts as occupied.
    Buffer<std::uint32_t> all_set{stream_, n_words};
    stream_.Fill(all_set.Data(), 0xFF, all_set.Span().size_bytes());
    occupancy_ = std::move(all_set);
  }
  view.occupancy = occupancy_.Data();
}

bool Workspace::WantsOccupancyBitmaps() const {
  // With bitmaps, one thread searches a whole feature. That pays once there is as much work as in
  // this many features of the largest size.
  constexpr std::size_t kLeastFeatures = 2048;
  // An exchange between devices moves every bin, occupied or not.
  bool const exchanges = key_.group->Size() > 1 || key_.is_distributed;
  if (view.format != BinFormat::kSparse || exchanges || view.params.vector_leaves ||
      view.nodes.category_words > 0) {
    return false;
  }
  return IsChosen(key_.tuning.occupancy_bitmaps, view.n_bins >= kLeastFeatures * most_bins_);
}

void Workspace::ClearSlots(std::size_t first, std::size_t count) {
  if (view.occupancy != nullptr) return ClearOccupiedBins(stream_, view, first, count);
  histograms_.Zero(first * view.slot_pitch, count * view.slot_pitch);
}

void Workspace::ReserveStep(std::size_t n_nodes) {
  auto const& params = view.params;
  bool const samples_columns =
      params.colsample_bytree < 1 || params.colsample_bylevel < 1 || params.colsample_bynode < 1;
  view.step_pitch = static_cast<std::uint32_t>(n_nodes);
  n_nodes *= view.trees.count;
  candidates_.Reserve(stream_, n_nodes * view.n_features * view.SearchParts());
  column_keys_.Reserve(stream_, samples_columns ? n_nodes * view.n_features : 0);
  sorted_.Reserve(stream_, n_nodes * view.n_sorted);
  sorted_sums_.Reserve(stream_, n_nodes * view.n_sorted * view.nodes.n_targets);
  view.candidates = candidates_.Data();
  view.column_keys = samples_columns ? column_keys_.Data() : nullptr;
  view.sorted = sorted_.Data();
  view.sorted_sums = sorted_sums_.Data();
}

}  // namespace shardwood
