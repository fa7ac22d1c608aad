// Prediction at the limits of the padded format and of a device's memory.
#include "predict/pipeline/device_rows.h"
#include "predict_support.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

using predict::PaddedForest;
using predict::SourceNode;

constexpr float kOne = 1;
constexpr float kZero = 0;
SourceNode const kLeafOfOne{.values = {&kOne, 1}};
SourceNode const kLeafOfZero{.values = {&kZero, 1}};

/// Adds a tree that gives 1 to the categories of `set`, and 0 to all else.
void AppendCategorical(std::vector<std::uint32_t> const& set, predict::Forest* forest) {
  SourceNode const split{
      .left = 1, .right = 2, .missing_left = true, .categorical = true, .categories = set};
  forest->Append(std::vector{split, kLeafOfZero, kLeafOfOne}, 0);
}

TEST(PaddedLimits, TooManyThresholdsStayLinked) {
  predict::Forest forest{1, 1};
  for (std::uint32_t tree = 0; tree <= predict::kTopBin; ++tree) {
    forest.Append(
        std::vector<SourceNode>{{1, 2, 0, static_cast<float>(tree)}, kLeafOfOne, kLeafOfOne}, 0);
  }
  EXPECT_NE(PaddedForest::Make(forest, {1, predict::kTopBin + 1}), nullptr);
  EXPECT_EQ(PaddedForest::Make(forest, {0, predict::kTopBin + 1}), nullptr);
}

TEST(PaddedLimits, TheLargestCodeThatFitsIsFoundAndALargerOneStaysLinked) {
  std::vector<std::uint32_t> set(1023);
  set.back() = 1;  // Code 32,735.
  predict::Forest forest{1, 1};
  for (int tree = 0; tree < 4; ++tree) AppendCategorical(set, &forest);
  auto const padded = PaddedForest::Make(forest, {0, 4});
  ASSERT_NE(padded, nullptr);
  auto& cpu = Context().On(Device::Cpu());
  StreamScope const scope{cpu};
  std::vector<float> const codes{32'734, 32'735, 32'735.5, 32'736, kMissing};
  std::vector<float> margins(codes.size());
  AddPadded(cpu, padded->On(cpu), {codes.size(), 1, codes.data()}, margins.data());
  EXPECT_EQ(margins, (std::vector<float>{0, 4, 4, 0, 0}));

  set.push_back(1);
  AppendCategorical(set, &forest);
  EXPECT_EQ(PaddedForest::Make(forest, {0, 5}), nullptr);
}

TEST(PaddedLimits, OneLongSetAmongManyShortOnesStaysLinked) {
  predict::Forest forest{1, 1};
  for (int tree = 0; tree < 100; ++tree) AppendCategorical({1}, &forest);
  AppendCategorical(std::vector<std::uint32_t>(1000, 1), &forest);
  EXPECT_NE(PaddedForest::Make(forest, {0, 100}), nullptr);
  EXPECT_EQ(PaddedForest::Make(forest, {0, 101}), nullptr);
}

TEST(PaddedLimits, ScalarAndVectorLeavesTogetherStayLinked) {
  predict::Forest forest{1, 1};
  for (int tree = 0; tree < 8; ++tree) {
    forest.Append(std::vector<SourceNode>{{1, 2}, kLeafOfZero, kLeafOfOne},
                  tree < 4 ? 0 : predict::Tree::kAllOutputs);
  }
  EXPECT_NE(PaddedForest::Make(forest, {0, 4}), nullptr);
  EXPECT_NE(PaddedForest::Make(forest, {4, 8}), nullptr);
  EXPECT_EQ(PaddedForest::Make(forest, {0, 8}), nullptr);
}

class NearlyFullDevice : public OnEachPlacement {};

TEST_P(NearlyFullDevice, TakesSmallerChunksAndGivesTheSameBits) {
  constexpr std::size_t kRows = 40'000;
  constexpr std::size_t kColumns = 200;  // 32 MB in all.
  constexpr std::int64_t kFree = 48 << 20;
  auto const layout = Lay(kRows);
  if (layout->Devices().Size() == 1) GTEST_SKIP() << "Only device 1 can be made small.";
  RandomForest forest{{.n_features = kColumns, .n_trees = 2}, 2};
  auto const rows = forest.Rows(kRows);
  auto const expected = forest.Margins(rows, std::vector<float>(kRows));
  std::size_t largest = 0;
  auto job = forest.model.Margins(forest.range, kRows);
  job.prepare = [&, prepare = job.prepare](Stream& stream) -> predict::Launcher {
    return [&, launch = prepare(stream)](RawView const& chunk, float* out) {
      largest = std::max(largest, chunk.n_rows * kColumns * sizeof(float));
      launch(chunk, out);
    };
  };
  auto& owner = layout->Devices().At(0);
  Buffer<float> const cells{owner, std::span{rows}};
  Buffer<float> const out{owner, kRows};
  predict::ResidentCall const call{
      .owner = &owner.GetDevice(),
      .rows = Table{"The data", {DenseBlock(cells.Address(), kRows, kColumns)}, kMissing},
      .base_scores = {0},
      .out = out.Address()};
  for (auto const free : {std::int64_t{0}, kFree}) {  // 0: no limit.
    Switched const small{Switch::kSmallDevice, free};
    largest = 0;
    EXPECT_TRUE(SameBits(RunDense(job, layout, rows), expected));
    EXPECT_EQ(largest <= kFree / 16, free > 0);
    largest = 0;
    predict::PredictResident(Context(), job, GetParam(), call);
    EXPECT_TRUE(SameBits(out.ToHost(), expected));
    EXPECT_EQ(largest <= kFree / 16, free > 0);
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(NearlyFullDevice);

}  // namespace
}  // namespace shardwood::test
