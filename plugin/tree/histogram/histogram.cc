#include "tree/histogram/histogram.h"

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/threads.h"
#include "tree/histogram/occupancy.h"

namespace shardwood {
namespace {

/// With one-byte codes, this many features take one cache line of a row, and their histograms a
/// quarter of a megabyte.
constexpr std::uint32_t kFeaturesPerTask = 64;

/// One thread's work: some features of one node and target, and perhaps only a piece of its rows.
struct BuildTask {
  std::uint32_t node;
  std::uint32_t target;
  std::uint32_t first_feature;
  std::uint32_t end_feature;
  std::uint32_t piece;  ///< Which of `n_pieces` equal parts of the node's rows on each shard.
  std::uint32_t n_pieces;
  std::size_t n_rows;  ///< Roughly.
  /// If there are several pieces, each has its own partial sums, and this is where they start.
  /// Those of the next piece follow.
  std::size_t first_partial;
};

/// `*cell = *cell + units` as one vector addition. The compiler would make two scalar ones, with
/// twice the loads and stores.
void AddTo(GradientSum* cell, GradientSum units) {
  using Pair [[gnu::vector_size(sizeof(GradientSum)), gnu::may_alias]] = std::int64_t;
  *reinterpret_cast<Pair*>(cell) += Pair{units.grad, units.hess};
}

std::uint32_t BinsOf(TreeView const& tree, std::uint32_t first_feature, std::uint32_t end_feature) {
  auto const& last = tree.features[end_feature - 1];
  return last.first_bin + last.n_bins - tree.features[first_feature].first_bin;
}

/// Calls `visit(bins, row, units)` for the task's rows, and `prefetch(bins, row)` ahead of that.
template <typename Prefetch, typename Visit>
void ForEachRow(TreeView const& tree, BuildTask const& task, Prefetch const& prefetch,
                Visit const& visit) {
  constexpr std::uint32_t kAhead = 16;
  auto const scale = tree.scales[task.target];
  for (std::uint32_t index = 0; index < tree.n_shards; ++index) {
    auto const shard = tree.shards[index];
    auto const range = tree.Range(task.node, index);
    std::size_t const size = range.end - range.begin;
    auto const end = range.begin + size * (task.piece + 1) / task.n_pieces;
    auto const* const list = tree.row_lists + shard.offset;
    auto const* const gradients = tree.gradients.Of(task.target) + shard.offset;
    for (auto i = range.begin + size * task.piece / task.n_pieces; i < end; ++i) {
      auto const row = task.node == kRoot ? i : list[i];
      if (i + kAhead < end) {
        auto const later = task.node == kRoot ? i + kAhead : list[i + kAhead];
        __builtin_prefetch(gradients + later);
        prefetch(shard.bins, later);
      }
      auto const units = scale.ToUnits(gradients[row]);
      if (units != GradientSum{0, 0}) visit(shard.bins, row, units);
    }
  }
}

template <typename Code, typename Add>
void ForEachDenseCell(TreeView const& tree, BuildTask const& task, Add const& add) {
  auto const width = task.end_feature - task.first_feature;
  auto const cells = [first = task.first_feature](BinsView const& bins, std::size_t row) {
    return static_cast<Code const*>(bins.rows) + row * bins.stride + first;
  };
  ForEachRow(
      tree, task,
      [&](BinsView const& bins, std::size_t row) { __builtin_prefetch(cells(bins, row)); },
      [&](BinsView const& bins, std::size_t row, GradientSum units) {
        auto const* const codes = cells(bins, row);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < width; ++i) add(i, codes[i], units);
      });
}

/// Adds straight to the histogram, which no other task may share.
template <typename Code>
void BuildInPlace(TreeView const& tree, BuildTask const& task, GradientSum* histogram) {
  auto const* const features = tree.features + task.first_feature;
  ForEachDenseCell<Code>(tree, task, [=](std::size_t i, Code code, GradientSum units) {
    if (code < features[i].n_bins) AddTo(histogram + features[i].first_bin + code, units);
  });
}

/// Sums in a private table that has a cell for every value of a byte, so that missing values need
/// no branch. Then calls `take(bin, sum)` for each bin, counted from the task's first.
template <typename Take>
void BuildThroughTable(TreeView const& tree, BuildTask const& task, Take const& take) {
  constexpr std::size_t kPitch = 260;  // Not 256: features would compete for the same cache sets.
  thread_local std::vector<GradientSum> storage(kFeaturesPerTask * kPitch);
  auto* const table = storage.data();
  std::span const features{tree.features + task.first_feature, tree.features + task.end_feature};
  for (std::size_t i = 0; i < features.size(); ++i) {
    std::fill_n(table + i * kPitch, features[i].n_bins, GradientSum{0, 0});
    table[i * kPitch + UINT8_MAX] = {0, 0};
  }
  ForEachDenseCell<std::uint8_t>(tree, task,
                                 [=](std::size_t i, std::uint8_t code, GradientSum units) {
                                   AddTo(table + i * kPitch + code, units);
                                 });
  std::size_t bin = 0;
  for (std::size_t i = 0; i < features.size(); ++i) {
    for (auto const sum : std::span{table + i * kPitch, features[i].n_bins}) take(bin++, sum);
  }
}

void BuildSparse(TreeView const& tree, BuildTask const& task, GradientSum* histogram) {
  // The borders between tasks are rounded down to whole words of the occupancy bitmap, so that no
  // two threads write the same word.
  auto const edge = [&](std::uint32_t feature) {
    if (feature == tree.n_features) return tree.n_bins;
    return tree.features[feature].first_bin / kBinsPerWord * kBinsPerWord;
  };
  auto const first_bin = edge(task.first_feature);
  auto const end_bin = edge(task.end_feature);
  auto* const occupancy = BitmapToUpdate(tree, task.node);
  ForEachRow(
      tree, task,
      [](BinsView const& bins, std::size_t row) {
        __builtin_prefetch(bins.entries + bins.offsets[row]);
      },
      [&](BinsView const& bins, std::size_t row, GradientSum units) {
        auto const* const end = bins.entries + bins.offsets[row + 1];
        auto const* bin = std::lower_bound(bins.entries + bins.offsets[row], end, first_bin);
        for (; bin < end && *bin < end_bin; ++bin) {
          AddTo(histogram + *bin, units);
          if (occupancy != nullptr) occupancy[*bin / kBinsPerWord] |= OccupancyBit(*bin);
        }
      });
}

GradientSum* HistogramOf(TreeView const& tree, BuildTask const& task) {
  return tree.Histogram(tree.nodes[task.node].slot, task.target);
}

void Run(TreeView const& tree, BuildTask const& task, GradientSum* partials) {
  constexpr std::size_t kRowsWorthATable = 256;
  auto* const histogram = HistogramOf(tree, task);
  if (tree.format == BinFormat::kSparse) return BuildSparse(tree, task, histogram);
  if (tree.format == BinFormat::kShorts) return BuildInPlace<std::uint16_t>(tree, task, histogram);
  if (task.n_pieces > 1) {
    auto* const out = partials + task.first_partial;
    return BuildThroughTable(tree, task, [=](std::size_t bin, GradientSum sum) { out[bin] = sum; });
  }
  if (task.n_rows < kRowsWorthATable) return BuildInPlace<std::uint8_t>(tree, task, histogram);
  auto* const out = histogram + tree.features[task.first_feature].first_bin;
  BuildThroughTable(tree, task,
                    [=](std::size_t bin, GradientSum sum) { out[bin] = out[bin] + sum; });
}

/// Adds the pieces' partial sums to the histogram. The task of each piece takes a share of the
/// bins, from all pieces. Atomic additions would take longer than reading the rows does.
void AddPartials(TreeView const& tree, BuildTask const& task, GradientSum const* partials) {
  if (task.n_pieces == 1) return;
  std::size_t const n_bins = BinsOf(tree, task.first_feature, task.end_feature);
  auto const begin = n_bins * task.piece / task.n_pieces;
  auto const end = n_bins * (task.piece + 1) / task.n_pieces;
  auto* const out = HistogramOf(tree, task) + tree.features[task.first_feature].first_bin;
  auto const* from = partials + task.first_partial - task.piece * n_bins;
  for (std::uint32_t piece = 0; piece < task.n_pieces; ++piece, from += n_bins) {
    for (auto bin = begin; bin < end; ++bin) out[bin] = out[bin] + from[bin];
  }
}

/// Cuts each node's work into tasks that are no larger than a thread's share, and returns the
/// largest first. It cuts by features, and for one-byte codes also by rows, since those tasks have
/// private tables.
std::vector<BuildTask> MakeTasks(TreeView const& tree, SplitBatch batch, std::size_t* n_partials) {
  constexpr std::size_t kLeastRows = 2048;
  std::vector<std::size_t> sizes(batch.Nodes());
  std::size_t total = 0;
  for (std::uint32_t i = 0; i < batch.Nodes(); ++i) {
    auto const node = batch.FirstNode() + i;
    if (tree.nodes[node].role != NodeRole::kBuilt) continue;
    for (std::uint32_t shard = 0; shard < tree.n_shards; ++shard) {
      sizes[i] += tree.Range(node, shard).end - tree.Range(node, shard).begin;
    }
    total += sizes[i];
  }
  auto const share =
      std::max(kLeastRows, CpuThreads() == 1 ? total : DivRoundUp(total, 2 * CpuThreads()));
  std::vector<BuildTask> tasks;
  for (std::uint32_t i = 0; i < batch.Nodes(); ++i) {
    if (sizes[i] == 0) continue;
    auto const wanted = static_cast<std::uint32_t>(DivRoundUp(sizes[i], share));
    auto width =
        tree.format == BinFormat::kBytes ? tree.n_features : DivRoundUp(tree.n_features, wanted);
    if (tree.format != BinFormat::kSparse) width = std::min(width, kFeaturesPerTask);
    auto const n_pieces =
        tree.format == BinFormat::kBytes
            ? DivRoundUp(wanted, DivRoundUp(tree.n_features, width) * tree.nodes.n_targets)
            : 1;
    for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
      for (std::uint32_t first = 0; first < tree.n_features; first += width) {
        auto const end = std::min(tree.n_features, first + width);
        for (std::uint32_t piece = 0; piece < n_pieces; ++piece) {
          tasks.push_back({batch.FirstNode() + i, target, first, end, piece, n_pieces,
                           sizes[i] / n_pieces, *n_partials});
          if (n_pieces > 1) *n_partials += BinsOf(tree, first, end);
        }
      }
    }
  }
  std::stable_sort(tasks.begin(), tasks.end(),
                   [](BuildTask const& a, BuildTask const& b) { return a.n_rows > b.n_rows; });
  return tasks;
}

void BuildOnCpu(TreeView const& tree, SplitBatch batch) {
  std::size_t n_partials = 0;
  auto const tasks = MakeTasks(tree, batch, &n_partials);
  thread_local std::vector<GradientSum> storage;
  storage.resize(std::max(storage.size(), n_partials));
  auto* const partials = storage.data();
  ParallelFor(tasks.size(), 1, [&](std::size_t i) { Run(tree, tasks[i], partials); });
  if (n_partials == 0) return;
  ParallelFor(tasks.size(), 1, [&](std::size_t i) { AddPartials(tree, tasks[i], partials); });
}

}  // namespace

std::vector<std::uint32_t> TableStarts(Cuts const& cuts) {
  constexpr std::uint32_t kCodesPerLoad = 8;
  // Commoner categories tend to have lower codes, and atomics on those would collide most.
  constexpr std::uint32_t kLeastFirstBins = 1024;
  auto const n_features = static_cast<std::uint32_t>(cuts.Features());
  auto const end_of_table = [&](std::uint32_t first) {
    auto const bins_up_to = [&](std::uint32_t end) {
      return cuts.starts[end] - cuts.starts[first];
    };
    auto const most = std::min(n_features, first + kTableFeatures);
    auto end = first;
    while (end < most && bins_up_to(end + 1) <= kTableBins) ++end;
    if (end == most) return end;
    if (cuts.Bins(end) > kTableBins && bins_up_to(end) + kLeastFirstBins <= kTableBins) {
      return end + 1;
    }
    // No thread should load codes for two tables, where that can be helped.
    return end - first > kCodesPerLoad ? end / kCodesPerLoad * kCodesPerLoad : end;
  };
  std::vector<std::uint32_t> starts{0};
  while (starts.back() < n_features) starts.push_back(end_of_table(starts.back()));
  return starts;
}

void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch,
                     [[maybe_unused]] int n_spared) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::BuildHistograms(stream, tree, batch, n_spared);
#endif
  stream.BeginCpuLaunch();
  for (std::uint32_t i = 0; i < tree.trees.count; ++i) BuildOnCpu(tree.OfTree(i), batch);
}

}  // namespace shardwood
