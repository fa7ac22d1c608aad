// Rows beyond a device's memory: how many bytes a tree fetches, and that it is the same tree.
#include <iostream>

#include "runtime/stats.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

/// Gives `Context()` a budget, which also applies to the CPU. Steps are planned as on a GPU.
class Budgeted {
 public:
  Budgeted(Placement placement, std::size_t budget)
      : placement_{std::move(placement)},
        settings_{
            {.gpu_bytes = budget, .tuning = {.device_planning = Tuning::Choice::kWherePossible}}} {
    placement_.max_gpu_memory = budget;
  }
  [[nodiscard]] Placement const& Where() const { return placement_; }

 private:
  Placement placement_;
  Configured settings_;
  Switched spills_{Switch::kCpuSpills, 1};
};

std::size_t BytesStreamedBy(std::function<void()> const& work) {
  auto const before = GetStat(Stat::kBytesStreamed);
  work();
  return GetStat(Stat::kBytesStreamed) - before;
}

class StreamingTest : public OnEachPlacement {};

TEST_P(StreamingTest, TreesAreTheSameHoweverManyPagesStayOnTheDevice) {
  constexpr std::size_t kRows = 3000;
  // Short rows, rows of two-byte codes, long rows, sparse rows, and several targets.
  for (auto const& [n_columns, density, max_bin, n_targets] : {std::tuple{28, 1.0F, 8, 1},
                                                               {3, 0.8F, 300, 1},
                                                               {130, 1.0F, 4, 1},
                                                               {60, 0.1F, 4, 1},
                                                               {5, 1.0F, 8, 3}}) {
    Bench bench{RandomTable(kRows, n_columns, density), RandomGradients(kRows, n_targets)};
    // Sampling gives each tree other gradients, and a deeper tree leaves the pages less room.
    auto const grow_three = [&, bins = max_bin, vector = n_targets > 1](Placement const& where) {
      std::vector<std::tuple<decltype(AllOf(Tree{})), std::vector<int>, std::vector<float>>> trees;
      for (auto const& [depth, subsample] : {std::pair{2, 1.0F}, {2, 0.5F}, {3, 0.8F}}) {
        TreeParams params{.split = {.max_depth = depth}, .subsample = subsample};
        params.split.vector_leaves = vector;
        auto const tree = bench.Grow(where, params, bins);
        trees.emplace_back(AllOf(tree), bench.Leaves(), bench.Margins());
      }
      return trees;
    };
    auto const expected = grow_three(kOneCpuShard);
    for (std::size_t budget = 20'000; budget < 1'500'000; budget *= 2) {
      Budgeted const budgeted{GetParam(), budget};
      EXPECT_EQ(grow_three(budgeted.Where()), expected) << n_columns << " columns in " << budget;
    }
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(StreamingTest);

constexpr std::size_t kColumns = 28;
constexpr std::size_t kBlockRows = 10'000;
constexpr int kDepth = 8;
// What is copied of a row: its padded bins, and its gradient pair.
constexpr std::size_t kBinBytes = 32;
constexpr std::size_t kPairBytes = 8;

/// Bins one block of random rows again and again, which needs neither all values nor a sketch.
BinnedMatrix RepeatedRows(LayoutPtr const& layout, std::uint32_t n_bins) {
  std::vector<std::uint8_t> const none(kColumns);
  FeatureSummary summary{{}, none, none, layout->Rows() * kColumns};
  for (std::uint32_t bin = 0; bin < n_bins * kColumns; ++bin) {
    summary.cuts.values.push_back(static_cast<float>(bin % n_bins + 1));
    if ((bin + 1) % n_bins == 0) summary.cuts.starts.push_back(bin + 1);
  }
  std::mt19937 random{3};
  std::vector<float> block(kBlockRows * kColumns);
  for (auto& value : block) value = static_cast<float>(random() % n_bins);
  auto const pass = [&](RowsVisit const& visit) {
    layout->Devices().Run([&](int rank, Stream& stream) {
      for (std::size_t first = 0; first < layout->RowsOn(rank); first += kBlockRows) {
        auto const count = std::min(kBlockRows, layout->RowsOn(rank) - first);
        visit(rank, stream, first, {count, kColumns, block.data()});
      }
    });
  };
  return {layout, summary, pass, nullptr};
}

/// What a tree of `kDepth` levels and its leaves fetch on the CPU, once another has been grown.
std::size_t BytesOfATree(std::size_t n_rows, std::uint32_t n_bins, std::size_t budget) {
  Budgeted const budgeted{kOneCpuShard, budget};
  auto const layout = Place(Context(), budgeted.Where(), n_rows, kColumns, {}, Footprint{});
  auto const bins = RepeatedRows(layout, n_bins);
  Gradients gradients{layout, 1};
  gradients.Upload(RandomGradients(n_rows)[0]);
  auto margins = Column<float>::FromHost(layout, std::vector<float>(n_rows), 1);
  Column<float> const weights;
  TreeParams params{.split = {.max_depth = kDepth}};
  params.max_histogram_bytes = HistogramBytesWithin(budget);
  Grower grower;
  auto const grow = [&] {
    grower.Grow(Comm(), {bins, weights, {&gradients, 0, 1}, {}, {}, &margins}, params).collect();
  };
  grow();
  auto const steps = GetStat(Stat::kGrowthSteps);
  auto const bytes = BytesStreamedBy(grow);
  EXPECT_EQ(GetStat(Stat::kGrowthSteps) - steps, kDepth);
  return bytes;
}

TEST(StreamedBytes, ATreeFetchesOnlyWhatTheDeviceCannotKeep) {
  constexpr std::size_t kRows = 220'000;
  auto const bytes_within = [](std::size_t budget) { return BytesOfATree(kRows, 2, budget); };
  // With no copy kept, each level would fetch bins and gradients, and the leaves bins.
  constexpr auto kAll = kRows * (kDepth * (kBinBytes + kPairBytes) + kBinBytes);
  // At least half of a budget keeps bins, and each byte of those saves one in every pass.
  for (std::size_t const budget : {4'700'000, 10'000'000}) {
    EXPECT_LE(bytes_within(budget), kAll - budget / 2 * (kDepth + 1));
  }
  // Where all bins and gradients fit, a tree fetches its gradients once and nothing else.
  EXPECT_EQ(bytes_within(15'000'000), kRows * kPairBytes);
  // More memory than that makes some rows resident, and then all.
  auto const partly = bytes_within(24'000'000);
  EXPECT_GT(partly, 0);
  EXPECT_LT(partly, kRows * kPairBytes * 3 / 4);
  EXPECT_EQ(bytes_within(32'000'000), 0);
}

// The figures of docs/performance.md, which take 2 GB of memory. A smaller matrix cannot stand in,
// because the slack for the memory pools is a larger part of its budget.
TEST(StreamedBytes, DISABLED_OfTwentyTwoMillionRows) {
  ThreadScope const threads{2};
  constexpr std::size_t kRows = 22'000'000;
  auto const tight = BytesOfATree(kRows, 256, 470'000'000);
  auto const roomy = BytesOfATree(kRows, 256, 1'000'000'000);
  std::cout << "A tree fetches " << tight << " bytes in 470 MB, and " << roomy << " in 1,000 MB.\n";
  EXPECT_LE(tight, 4'500'000'000);
  EXPECT_EQ(roomy, kRows * kPairBytes);
}

}  // namespace
}  // namespace shardwood::test
