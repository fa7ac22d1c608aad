#include "tree/histogram/histogram.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "runtime/threads.h"
#include "tree/histogram/occupancy.h"

namespace shardwood {
namespace {

/// Their histograms fill a quarter of a megabyte, and their bytes one cache line of a row.
constexpr std::uint32_t kFeaturesPerTask = 64;

struct Task {
  std::uint32_t node;
  std::uint32_t target;
  std::uint32_t first_feature;
  std::uint32_t end_feature;
  std::uint32_t piece;  ///< Of the node's rows on each shard.
  std::uint32_t n_pieces;
  std::size_t n_rows;  ///< Roughly.
  /// Where its bins start among the partial sums, if there are several pieces. Theirs follow each
  /// other.
  std::size_t first_partial;
};

std::uint32_t BinsOf(TreeView const& tree, std::uint32_t first_feature, std::uint32_t end_feature) {
  auto const& last = tree.features[end_feature - 1];
  return last.first_bin + last.n_bins - tree.features[first_feature].first_bin;
}

/// Calls `visit(bins, row, units)` for the task's rows, and `prefetch(bins, row)` ahead of that.
template <typename Prefetch, typename Visit>
void ForEachRow(TreeView const& tree, Task const& task, Prefetch const& prefetch,
                Visit const& visit) {
  constexpr std::uint32_t kAhead = 16;
  auto const scale = tree.scales[task.target];
  for (std::uint32_t index = 0; index < tree.n_shards; ++index) {
    auto const shard = tree.shards[index];
    auto const range = tree.Range(task.node, index);
    std::size_t const size = range.end - range.begin;
    auto const end = range.begin + size * (task.piece + 1) / task.n_pieces;
    auto const* const list = tree.lists + shard.offset;
    auto const* const gradients = tree.gradients.Of(task.target) + shard.offset;
    for (auto i = range.begin + size * task.piece / task.n_pieces; i < end; ++i) {
      auto const row = task.node == kRoot ? i : list[i];
      if (i + kAhead < end) {
        auto const later = task.node == kRoot ? i + kAhead : list[i + kAhead];
        __builtin_prefetch(gradients + later);
        prefetch(shard.bins, later);
      }
      auto const units = scale.ToUnits(gradients[row]);
      if (units != Sum{0, 0}) visit(shard.bins, row, units);
    }
  }
}

template <typename Code, typename Add>
void ForEachDenseCell(TreeView const& tree, Task const& task, Add const& add) {
  auto const width = task.end_feature - task.first_feature;
  auto const cells = [first = task.first_feature](BinsView const& bins, std::size_t row) {
    return static_cast<Code const*>(bins.rows) + row * bins.stride + first;
  };
  ForEachRow(
      tree, task,
      [&](BinsView const& bins, std::size_t row) { __builtin_prefetch(cells(bins, row)); },
      [&](BinsView const& bins, std::size_t row, Sum units) {
        auto const* const codes = cells(bins, row);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < width; ++i) add(i, codes[i], units);
      });
}

/// Adds straight to the histogram, which no other task may share.
template <typename Code>
void BuildInPlace(TreeView const& tree, Task const& task, Sum* histogram) {
  auto const* const features = tree.features + task.first_feature;
  ForEachDenseCell<Code>(tree, task, [=](std::size_t i, Code code, Sum units) {
    if (code >= features[i].n_bins) return;
    auto& cell = histogram[features[i].first_bin + code];
    cell = cell + units;
  });
}

/// Sums in a table with a cell for every byte, so that missing values need no branch. Then calls
/// `take(bin, sum)`, where bins count from the task's first.
template <typename Take>
void BuildThroughTable(TreeView const& tree, Task const& task, Take const& take) {
  constexpr std::size_t kPitch = 260;  // Not 256: features would compete for the same cache sets.
  thread_local std::vector<Sum> storage(kFeaturesPerTask * kPitch);
  auto* const table = storage.data();
  std::span const features{tree.features + task.first_feature, tree.features + task.end_feature};
  for (std::size_t i = 0; i < features.size(); ++i) {
    std::fill_n(table + i * kPitch, features[i].n_bins, Sum{0, 0});
    table[i * kPitch + UINT8_MAX] = {0, 0};
  }
  ForEachDenseCell<std::uint8_t>(tree, task, [=](std::size_t i, std::uint8_t code, Sum units) {
    auto& cell = table[i * kPitch + code];
    cell = cell + units;
  });
  std::size_t bin = 0;
  for (std::size_t i = 0; i < features.size(); ++i) {
    for (auto const sum : std::span{table + i * kPitch, features[i].n_bins}) take(bin++, sum);
  }
}

void BuildSparse(TreeView const& tree, Task const& task, Sum* histogram) {
  // Tasks part between words of marks.
  auto const edge = [&](std::uint32_t feature) {
    if (feature == tree.n_features) return tree.n_bins;
    return tree.features[feature].first_bin / kMarksPerWord * kMarksPerWord;
  };
  auto const first_bin = edge(task.first_feature);
  auto const end_bin = edge(task.end_feature);
  auto* const marks = MarksToSet(tree, task.node);
  ForEachRow(
      tree, task,
      [](BinsView const& bins, std::size_t row) {
        __builtin_prefetch(bins.entries + bins.offsets[row]);
      },
      [&](BinsView const& bins, std::size_t row, Sum units) {
        auto const* const end = bins.entries + bins.offsets[row + 1];
        auto const* bin = std::lower_bound(bins.entries + bins.offsets[row], end, first_bin);
        for (; bin < end && *bin < end_bin; ++bin) {
          histogram[*bin] = histogram[*bin] + units;
          if (marks != nullptr) marks[*bin / kMarksPerWord] |= MarkOf(*bin);
        }
      });
}

Sum* HistogramOf(TreeView const& tree, Task const& task) {
  return tree.Histogram(tree.nodes[task.node].slot, task.target);
}

void Run(TreeView const& tree, Task const& task, Sum* partials) {
  constexpr std::size_t kRowsWorthATable = 256;
  auto* const histogram = HistogramOf(tree, task);
  if (tree.format == BinFormat::kSparse) return BuildSparse(tree, task, histogram);
  if (tree.format == BinFormat::kShorts) return BuildInPlace<std::uint16_t>(tree, task, histogram);
  if (task.n_pieces > 1) {
    auto* const out = partials + task.first_partial;
    return BuildThroughTable(tree, task, [=](std::size_t bin, Sum sum) { out[bin] = sum; });
  }
  if (task.n_rows < kRowsWorthATable) return BuildInPlace<std::uint8_t>(tree, task, histogram);
  auto* const out = histogram + tree.features[task.first_feature].first_bin;
  BuildThroughTable(tree, task, [=](std::size_t bin, Sum sum) { out[bin] = out[bin] + sum; });
}

/// Each piece adds up its own share of the bins, over all pieces. Atomic adds would take longer
/// than the rows do.
void AddPartials(TreeView const& tree, Task const& task, Sum const* partials) {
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

/// Cuts a node's work by features, and by rows where a private table makes that safe, until no
/// task is more than a thread's share.
std::vector<Task> MakeTasks(TreeView const& tree, Jobs jobs, std::size_t* n_partials) {
  constexpr std::size_t kLeastRows = 2048;
  std::vector<std::size_t> sizes(jobs.Nodes());
  std::size_t total = 0;
  for (std::uint32_t i = 0; i < jobs.Nodes(); ++i) {
    auto const node = jobs.FirstNode() + i;
    if (tree.nodes[node].role != Role::kBuilt) continue;
    for (std::uint32_t shard = 0; shard < tree.n_shards; ++shard) {
      sizes[i] += tree.Range(node, shard).end - tree.Range(node, shard).begin;
    }
    total += sizes[i];
  }
  auto const share =
      std::max(kLeastRows, CpuThreads() == 1 ? total : DivRoundUp(total, 2 * CpuThreads()));
  std::vector<Task> tasks;
  for (std::uint32_t i = 0; i < jobs.Nodes(); ++i) {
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
          tasks.push_back({jobs.FirstNode() + i, target, first, end, piece, n_pieces,
                           sizes[i] / n_pieces, *n_partials});
          if (n_pieces > 1) *n_partials += BinsOf(tree, first, end);
        }
      }
    }
  }
  std::stable_sort(tasks.begin(), tasks.end(),
                   [](Task const& a, Task const& b) { return a.n_rows > b.n_rows; });
  return tasks;
}

}  // namespace

std::uint32_t FeaturesPerTable(Cuts const& cuts) {
  auto const fits = [&](std::size_t width) {
    for (std::size_t first = 0; first < cuts.Features(); first += width) {
      auto const end = std::min(first + width, cuts.Features());
      if (cuts.starts[end] - cuts.starts[first] > kTableBins) return false;
    }
    return true;
  };
  auto width = kTableFeatures;
  while (width > 0 && !fits(width)) width /= 2;
  return width;
}

void BuildHistograms(Stream& stream, TreeView const& tree, Jobs jobs) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::BuildHistograms(stream, tree, jobs);
#endif
  stream.BeginCpuLaunch();
  std::size_t n_partials = 0;
  auto const tasks = MakeTasks(tree, jobs, &n_partials);
  thread_local std::vector<Sum> storage;
  storage.resize(std::max(storage.size(), n_partials));
  auto* const partials = storage.data();
  ParallelFor(tasks.size(), 1, [&](std::size_t i) { Run(tree, tasks[i], partials); });
  if (n_partials == 0) return;
  ParallelFor(tasks.size(), 1, [&](std::size_t i) { AddPartials(tree, tasks[i], partials); });
}

void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::CountMagnitudes(stream, gradients, n_rows, counts);
#endif
  stream.BeginCpuLaunch();
  for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
    ParallelRanges(n_rows, 1 << 14, [&](std::size_t begin, std::size_t end) {
      std::array<std::uint32_t, kClassesPerTarget> local{};
      for (auto row = begin; row < end; ++row) {
        auto const pair = gradients.Of(target)[row];
        local[MagnitudeClass(pair.grad)] += pair.grad != 0 ? 1 : 0;
        local[kMagnitudeClasses + MagnitudeClass(pair.hess)] += pair.hess != 0 ? 1 : 0;
      }
      for (std::size_t i = 0; i < local.size(); ++i) {
        if (local[i] != 0)
          AtomicAdd(counts + std::size_t{target} * kClassesPerTarget + i, local[i]);
      }
    });
  }
}

}  // namespace shardwood
