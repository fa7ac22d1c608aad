// A head start adds the root's first rows with the last tree's scale. It must never change a tree.
#include "tree/grow/start.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

constexpr std::size_t kRows = 3000;
constexpr std::size_t kColumns = 5;

class TreeStartTest : public OnEachPlacement {
 protected:
  /// Only a device that has one shard takes a head start.
  static Placement OneShardEach() {
    auto placement = GetParam();
    placement.n_shards = std::max(1, placement.n_gpus);
    return placement;
  }
};

TEST_P(TreeStartTest, TheRootSkipsTheHeadStartOnlyIfTheScaleHasStayed) {
  constexpr std::uint32_t kHeadRows = 40;
  Bench bench{RandomTable(kRows, kColumns), RandomGradients(kRows)};
  TreeParams const params;
  bench.Grow(OneShardEach(), params);
  auto const& bins = bench.Bins(256);
  auto& group = bins.Rows()->Devices();
  auto const key =
      Workspace::Key::For(bins, params, {.head_start_values = kHeadRows * kColumns}, false);
  Workspaces workspaces(group.Size());
  group.Run([&](int rank, Stream& stream) {
    workspaces[rank] = std::make_unique<Workspace>(stream, rank, bins, key);
  });
  auto const expect_skipped = [&](std::uint32_t n_rows) {
    DeviceGroup::CollectiveLock const lock{Comm(), group};
    group.RunTogether(Comm(), [&](GroupRank& self) {
      auto& workspace = *workspaces[self.Rank()];
      workspace.Begin(params, bench.FirstGradients().On(self.Rank()), false,
                      {RandomKey::ForRound(0, 0), 1, 0, 0, 1});
      workspace.ReserveNodes(4);
      workspace.ReserveSlots(1, 1);
      StartTree(self, workspace, 1);
      RowRange range{};
      self.GetStream().Download(&range, &workspace.view.Range(kRoot, 0), sizeof(range));
      EXPECT_EQ(range.begin, n_rows);
      EXPECT_EQ(range.end, workspace.Rows());
    });
  };
  expect_skipped(0);
  expect_skipped(kHeadRows);
  bench.ScaleGradients(2);
  bench.Grow(OneShardEach(), params);
  expect_skipped(0);
  expect_skipped(kHeadRows);
}

TEST_P(TreeStartTest, TreesAreTheSameWhetherTheScaleStaysOrChanges) {
  TreeParams const params{.split = {.max_depth = 3}, .compare_ranks = true};
  // Dense and sparse bins, codes of one and two bytes, both widths, and some rows or all.
  for (auto const& [density, levels, spread, n_values] : {std::tuple{1.0F, 0, 0.0F, 500},
                                                          {0.7F, 500, 0.0F, 500},
                                                          {0.1F, 0, 0.0F, 500},
                                                          {1.0F, 0, 6.0F, 500},
                                                          {1.0F, 0, 0.0F, 1 << 20}}) {
    auto const make = [&] {
      return Bench{RandomTable(kRows, kColumns, density, levels),
                   RandomGradients(kRows, 2, spread)};
    };
    auto bench = make();
    auto reference = make();
    std::vector<float> const factors{1, 1, 4, 1, 0.125F};
    std::vector<std::vector<Tree>> expected;
    for (auto const factor : factors) {
      reference.ScaleGradients(factor);
      expected.push_back(reference.GrowRound(kOneCpuShard, params, 256, 2, 1));
    }
    Configured const tuned{{.tuning = {.device_planning = Tuning::Choice::kWherePossible,
                                       .batch_bytes = 1 << 30,
                                       .head_start_values = static_cast<std::size_t>(n_values)}}};
    for (std::size_t i = 0; i < factors.size(); ++i) {
      bench.ScaleGradients(factors[i]);
      auto const trees = bench.GrowRound(OneShardEach(), params, 256, 2, 1);
      for (std::size_t k = 0; k < 2; ++k) EXPECT_EQ(AllOf(trees[k]), AllOf(expected[i][k])) << i;
    }
    EXPECT_EQ(bench.Margins(), reference.Margins());
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(TreeStartTest);

}  // namespace
}  // namespace shardwood::test
