// The compact format: its order of nodes, its limits, and its bits.
#include "predict/forest/compact.h"
#include "predict_support.h"

namespace shardwood::test {
namespace {

using predict::CompactForest;
using predict::SourceNode;

class Compact : public OnEachPlacement {};
SHARDWOOD_TEST_ON_EACH_PLACEMENT(Compact);

TEST_P(Compact, GivesTheBitsOfAPlainWalkAsTheForestGrows) {
  if (GetParam().n_shards != 1) GTEST_SKIP() << "This calls one device's kernel.";
  constexpr std::size_t kRows = 4301;
  auto& stream = Lay(1)->Devices().At(0);
  StreamScope const scope{stream};
  unsigned seed = 0;
  for (auto const& recipe : std::vector<ForestRecipe>{
           {.n_trees = 9, .depth = 0},
           {.n_trees = 5, .depth = 14, .stop = 0.02},  // More nodes than are hot.
           {.n_trees = 9, .depth = 60, .stop = 0, .chain = true},
           {.n_features = 100, .n_outputs = 2, .n_trees = 33, .depth = 7},
           {.n_outputs = 2, .depth = 12, .stop = 0.3, .categories = true, .weights = true},
           {.n_outputs = 3, .depth = 12, .stop = 0.3, .vectors = true, .weights = true}}) {
    SCOPED_TRACE(++seed);
    RandomForest forest{recipe, seed};
    CompactForest compact;
    for (double const missing : {0.1, 0.001, 0.0}) {  // Some warps have no missing value, or all.
      forest.Grow();
      compact.Extend(forest.model.Trees());
      auto const rows = forest.Rows(kRows, missing);
      std::vector const start(kRows * recipe.n_outputs, 0.3F);
      Buffer<float> const cells{stream, std::span{rows}};
      Buffer<float> const margins{stream, std::span{start}};
      auto const trees = forest.model.Ready(stream, forest.range, {});
      ASSERT_TRUE(AddCompact(stream, trees->view, compact.On(stream),
                             {kRows, recipe.n_features, cells.Data()}, margins.Data()));
      EXPECT_TRUE(SameBits(margins.ToHost(), forest.Margins(rows, start)));
    }
  }
}

TEST(CompactOrder, TheChildrenOfTheLargerCoverComeFirst) {
  std::vector<float> const values{1, 2, 3, 4};
  auto const leaf = [&](int i) { return SourceNode{.values = {&values[i], 1}}; };
  auto& cpu = Context().On(Device::Cpu());
  for (float const right_cover : {9.0F, 1.0F, kMissing}) {
    predict::Forest forest{1, 1};
    forest.Append(std::vector<SourceNode>{{1, 2},
                                          {.left = 3, .right = 4, .cover = 1},
                                          {.left = 5, .right = 6, .cover = right_cover},
                                          leaf(0),
                                          leaf(1),
                                          leaf(2),
                                          leaf(3)},
                  0);
    CompactForest compact;
    compact.Extend(forest);
    EXPECT_EQ(compact.On(cpu).nodes[4].value, right_cover > 1 ? 3 : 1);
  }
}

TEST_P(Compact, TheLastFeatureThatFitsIsFoundAndAWiderForestStaysLinked) {
  for (std::uint32_t const n_features : {512, 513}) {
    RandomForest forest{{.n_features = n_features, .n_trees = 9, .depth = 12}, 1};
    EXPECT_EQ(CompactForest::Holds(forest.model.Trees(), forest.range), n_features == 512);
    auto const rows = forest.Rows(2100);
    EXPECT_TRUE(SameBits(RunDense(forest.model.Margins(forest.range, 2100), Lay(2100), rows),
                         forest.Margins(rows, std::vector<float>(2100))));
  }
}

TEST(CompactLimits, ATreeWithTooManyNodesStaysLinkedAndTheOthersDoNot) {
  RandomForest forest{{.n_trees = 1, .depth = 20, .stop = 0}, 1};
  forest.recipe.depth = 11;
  for (int tree = 0; tree < 8; ++tree) forest.Grow();
  auto const rows = forest.Rows(2100);
  auto const layout = Place(Context(), {.n_gpus = 0}, 2100, 1);
  for (std::uint32_t const begin : {0, 1}) {
    forest.range.begin = begin;
    EXPECT_EQ(CompactForest::Holds(forest.model.Trees(), forest.range), begin == 1);
    EXPECT_TRUE(SameBits(RunDense(forest.model.Margins(forest.range, 2100), layout, rows),
                         forest.Margins(rows, std::vector<float>(2100))));
  }
}

}  // namespace
}  // namespace shardwood::test
