// Checks margins and leaf ids, from every format and pipeline, against a plain walk of the trees.
#include <thread>

#include "predict/forest/padded_cpu.h"
#include "predict/pipeline/device_rows.h"
#include "predict_support.h"
#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood::test {
namespace {

using predict::PaddedForest;
using predict::SourceNode;

constexpr float kStart = 0.3F;

std::vector<ForestRecipe> const kPadded{
    {},
    {.n_trees = 33, .depth = 1, .stop = 0},
    {.n_trees = 35, .depth = 10, .stop = 0.02},
    {.n_outputs = 3, .n_trees = 43, .weights = true},
    {.n_outputs = 50, .n_trees = 45},
    {.n_features = 130, .n_trees = 120, .depth = 6},
    {.n_outputs = 2, .categories = true, .weights = true},
    {.n_outputs = 3, .n_trees = 41, .vectors = true, .weights = true},
    {.n_outputs = 3, .categories = true, .vectors = true},
    {.n_trees = 35, .depth = 10, .stop = 0.02, .categories = true},
    {.n_trees = 42, .vectors = true}};
std::vector<ForestRecipe> const kLinked{
    {.depth = 0},
    {.n_trees = 33, .depth = 12, .stop = 0.2},
    {.depth = 10, .stop = 0, .chain = true},
    {.n_outputs = 2, .depth = 12, .stop = 0.3, .categories = true, .weights = true},
    {.n_outputs = 3, .depth = 12, .stop = 0.3, .categories = true, .vectors = true},
    {.n_features = 700, .depth = 6}};

class Predict : public OnEachPlacement {
 protected:
  static void ExpectPlainMargins(RandomForest& forest, std::size_t n_rows) {
    // The CPU has a quicker loop for rows without missing values. The 37 rows reach it.
    auto const rows = forest.Rows(n_rows, n_rows == 37 ? 0 : 0.1);
    auto const job = forest.model.Margins(forest.range, n_rows);
    EXPECT_TRUE(SameBits(RunDense(job, Lay(n_rows), rows, kStart),
                         forest.Margins(rows, std::vector(n_rows * job.width, kStart))));
  }
};
SHARDWOOD_TEST_ON_EACH_PLACEMENT(Predict);

TEST_P(Predict, EachFormatGivesTheBitsOfAPlainWalk) {
  unsigned seed = 0;
  for (auto const* recipes : {&kPadded, &kLinked}) {
    for (auto const& recipe : *recipes) {
      SCOPED_TRACE(++seed);
      RandomForest forest{recipe, seed};
      EXPECT_EQ(PaddedForest::Make(forest.model.Trees(), forest.range) != nullptr,
                recipes == &kPadded);
      // A GPU uses other kernels for chunks of 4096 rows or more.
      for (std::size_t const n_rows : {1, 37, GetParam().n_shards == 1 ? 4300 : 2100}) {
        ExpectPlainMargins(forest, n_rows);
      }
    }
  }
}

TEST(PaddedOnCpu, EachWidthOfVectorGivesTheBitsOfAPlainWalk) {
  auto& cpu = Context().On(Device::Cpu());
  StreamScope const scope{cpu};
  for (int kind = 0; kind < 32; ++kind) {
    auto const depth = 1 + kind / 4;
    RandomForest forest{{.n_outputs = 2,
                         .n_trees = 70,
                         .depth = depth,
                         .stop = 0.05,
                         .categories = kind % 2 == 1,
                         .vectors = kind % 4 > 1},
                        7};
    auto const padded = PaddedForest::Make(forest.model.Trees(), forest.range);
    ASSERT_NE(padded, nullptr);
    // A last tile with enough rows for vectors, and one with too few.
    for (std::size_t const n_rows : {150, 163}) {
      auto const rows = forest.Rows(n_rows, 0.1);
      std::vector const start(2 * n_rows, kStart);
      for (int bytes = 16; bytes <= predict::cpu::WidestVectors(); bytes *= 2) {
        auto margins = start;
        predict::cpu::AddPadded(padded->On(cpu), {n_rows, rows.size() / n_rows, rows.data()},
                                margins.data(), bytes);
        EXPECT_TRUE(SameBits(margins, forest.Margins(rows, start))) << kind << ", " << bytes;
      }
    }
  }
}

TEST_P(Predict, KernelsFitTheSharedMemoryOfSmallerGpus) {
  for (auto const bytes : {65536, 102400}) {
    SetSwitch(Switch::kSharedBytes, bytes);
    for (auto const& recipe : {kPadded[2], kPadded[5], kPadded[8], kPadded[9], kLinked[3]}) {
      RandomForest forest{recipe, 1};
      ExpectPlainMargins(forest, GetParam().n_shards == 1 ? 4300 : 2100);
    }
  }
  SetSwitch(Switch::kSharedBytes, 0);
}

TEST_P(Predict, CachedFormatsFollowGrowthRangesAndWeights) {
  RandomForest forest{{.weights = true}, 1};
  ExpectPlainMargins(forest, 2100);
  for (int round = 0; round < 3; ++round) {
    for (int tree = 0; tree < 30; ++tree) forest.Grow();
    ExpectPlainMargins(forest, round == 1 ? 5 : 2100);
  }
  forest.range.weights[7] = 0;
  ExpectPlainMargins(forest, 2100);
  forest.range = {61, 111};
  ExpectPlainMargins(forest, 2100);
  forest.range = {5, 5};
  ExpectPlainMargins(forest, 3);
}

TEST_P(Predict, RowsBeyondTheStagingMemoryAreAllDone) {
  constexpr std::size_t kRows = 30'000;
  RandomForest forest{{.n_features = 600, .n_trees = 2}, 2};  // 72 MB, in five chunks or more.
  auto const some = forest.Rows(101);
  std::vector<float> rows(kRows * 600);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = some[i % some.size()];
  auto const before = GetStat(Stat::kRowsPredicted);
  auto const on_gpus = GetStat(Stat::kGpuRowsPredicted);
  EXPECT_TRUE(SameBits(RunDense(forest.model.Margins(forest.range, kRows), Lay(kRows), rows),
                       forest.Margins(rows, std::vector<float>(kRows))));
  EXPECT_EQ(GetStat(Stat::kRowsPredicted) - before, kRows);
  EXPECT_EQ(GetStat(Stat::kGpuRowsPredicted) - on_gpus, GetParam().n_gpus > 0 ? kRows : 0);
}

TEST_P(Predict, SparsePagesEqualDenseRows) {
  constexpr std::size_t kRows = 2100;
  for (std::uint32_t const n_features : {40, 2000}) {
    RandomForest forest{{.n_features = n_features}, 3};
    auto const rows = forest.Rows(kRows, 0.95);
    std::vector<std::uint64_t> offsets{0};
    std::vector<Entry> entries;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!IsNan(rows[i])) entries.push_back({static_cast<std::uint32_t>(i % n_features), rows[i]});
      if ((i + 1) % n_features == 0) offsets.push_back(entries.size());
    }
    auto const job = forest.model.Margins(forest.range, kRows);
    std::vector<float> out(kRows);
    predict::HostRowPipeline const pipeline{job, Lay(kRows), n_features, out.data()};
    pipeline.Run(HostPage{0, std::span{offsets}.first(8), entries.data()});
    pipeline.Run(HostPage{7, std::span{offsets}.subspan(7), entries.data()});
    EXPECT_TRUE(SameBits(out, forest.Margins(rows, std::vector<float>(kRows))));
  }
}

TEST_P(Predict, LeafIdsAreThoseOfTheSource) {
  RandomForest forest{{.categories = true}, 4};
  auto const rows = forest.Rows(50);
  auto const ids = RunDense(forest.model.LeafIds(9), Lay(50), rows);
  for (std::size_t i = 0; i < ids.size(); ++i)
    ASSERT_EQ(ids[i], forest.LeafOf(i % 9, &rows[i / 9 * 6]));
}

TEST_P(Predict, AThreadForEachTreeKeepsTheOrderOfAdditions) {
  auto& stream = Lay(1)->Devices().At(0);
  StreamScope const scope{stream};
  for (bool const vectors : {false, true}) {
    RandomForest forest{{.n_outputs = 3, .vectors = vectors}, 5};
    auto const rows = forest.Rows(9);
    Buffer<float> const cells{stream, std::span{rows}};
    auto const margins = Buffer<float>::Zeros(stream, 27);
    forest.range.begin = 2;
    predict::AddLinkedByTree(stream, {forest.model.On(stream), 2, 40}, {9, 6, cells.Data()},
                             margins.Data());
    EXPECT_TRUE(SameBits(margins.ToHost(), forest.Margins(rows, std::vector<float>(27))));
  }
}

TEST_P(Predict, ThreadsShareOneModel) {
  RandomForest forest{{}, 6};
  auto const rows = forest.Rows(2100);
  std::vector<std::jthread> threads;
  std::vector<std::vector<float>> results(4);
  threads.reserve(results.size());
  for (std::uint32_t i = 0; i < results.size(); ++i) {
    threads.emplace_back([&, i, layout = Lay(2100)] {
      results[i] = RunDense(forest.model.Margins({0, 40 - i}, 2100), layout, rows);
    });
  }
  threads.clear();
  for (auto const& result : results) {
    EXPECT_TRUE(SameBits(result, forest.Margins(rows, std::vector<float>(2100))));
    --forest.range.end;
  }
}

/// Rows as a user might hold them on a GPU: column-major doubles, on the layout's last device.
class ResidentTable {
 public:
  ResidentTable(LayoutPtr const& layout, std::vector<float> const& rows, std::size_t width)
      : owner_{layout->Devices().At(layout->Devices().Size() - 1)},
        out_{owner_, layout->Rows() * width} {
    auto const n_rows = layout->Rows();
    auto const n_columns = rows.size() / n_rows;
    std::vector<double> cells(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      cells[i % n_columns * n_rows + i / n_columns] = IsNan(rows[i]) ? -999 : rows[i];
    }
    cells_ = {owner_, std::span<double const>{cells}};
    ArrayColumn const first{reinterpret_cast<std::byte*>(cells_.Address()), sizeof(double),
                            ValueType::kFloat64};
    ArrayBlock const block{first, static_cast<std::int64_t>(n_rows * sizeof(double)), n_rows,
                           n_columns};
    call_ = {.owner = &owner_.GetDevice(),
             .rows = Table{"The data", {block}, -999},
             .base_scores = std::vector(width, kStart),
             .out = out_.Address()};
  }

  std::vector<float> Run(predict::Job const& job, Placement const& placement) {
    predict::PredictResident(Context(), job, placement, call_);
    return out_.ToHost();
  }

 private:
  Stream& owner_;
  Buffer<double> cells_;
  Buffer<float> out_;
  predict::ResidentCall call_;
};

TEST_P(Predict, ResidentRowsAreAnsweredWhereTheyLie) {
  RandomForest forest{{.n_outputs = 2}, 7};
  for (std::size_t const n_rows : {1, 2100}) {
    auto const rows = forest.Rows(n_rows);
    auto const expected = forest.Margins(rows, std::vector(2 * n_rows, kStart));
    auto const job = forest.model.Margins(forest.range, n_rows);
    ResidentTable table{Lay(n_rows), rows, 2};
    EXPECT_TRUE(SameBits(table.Run(job, GetParam()), expected));
    EXPECT_TRUE(SameBits(table.Run(job, {.n_gpus = 0}), expected));
  }
}

TEST_P(Predict, GatherDecodesHalvesMasksAndCodes) {
  auto& stream = Lay(1)->Devices().At(0);
  StreamScope const scope{stream};
  std::vector<std::uint16_t> const bits{0x3C00, 0xC100, 0x0001, 0x7C00, 0x00FD};
  Buffer<std::uint16_t> const cells{stream, std::span{bits}};
  auto const* bytes = reinterpret_cast<std::byte const*>(cells.Data());
  using enum ValueType;
  ArrayBlock const halves{{bytes, 2, kFloat16}, 0, 4, 1};
  ArrayBlock const codes{
      {bytes + 6, -2, kUint8, reinterpret_cast<std::uint8_t const*>(bytes + 8)}, 0, 4, 1};
  Recoding const recoding{.starts = {1, 1, 3}, .codes = {9, 7, 8}};
  Table const table{"The data", {halves, codes}, kMissing, recoding};
  Buffer<float> const out{stream, 8};
  Gather(stream, table, 0, 4, out.Data());
  EXPECT_TRUE(SameBits(out.ToHost(), {1, 7, -2.5, kMissing, 0x1p-24, 7, INFINITY, 7}));
}

TEST_P(Predict, AFailureAnywhereLeavesTheModelUsable) {
  RandomForest forest{{}, 8};
  auto const rows = forest.Rows(2100);
  auto const expected = forest.Margins(rows, std::vector(2100, kStart));
  ResidentTable table{Lay(2100), rows, 1};
  int failures = 0;
  for (bool done = false; !done;) {
    SetSwitch(Switch::kFailAfter, failures + 1);
    try {
      auto const job = forest.model.Margins(forest.range, 2100);
      auto const from_host = RunDense(job, Lay(2100), rows, kStart);
      EXPECT_TRUE(SameBits(table.Run(job, GetParam()), expected));
      EXPECT_TRUE(SameBits(from_host, expected));
      done = true;
    } catch (Error const&) {
      ++failures;
    }
  }
  SetSwitch(Switch::kFailAfter, 0);
  EXPECT_GT(failures, 3);
}

TEST(Forest, ADamagedTreeIsRefusedWhole) {
  float const value = 1;
  SourceNode const leaf{.values = {&value, 1}};
  predict::Forest forest{2, 1};
  auto const refuses = [&](std::vector<SourceNode> const& tree, std::uint32_t output, auto words) {
    try {
      forest.Append(tree, output);
    } catch (Error const& error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error.what());
    }
    EXPECT_TRUE(forest.nodes.empty());
  };
  refuses({}, 0, "node 0 of tree 0 is missing");
  refuses({leaf}, 1, "belongs to output 1");
  refuses({{1, 3}, leaf, leaf}, 0, "child index 3");
  refuses({{1, -1}, leaf, leaf}, 0, "child index -1");
  refuses({{1, 1}, leaf, leaf}, 0, "reached twice");
  refuses({{1, 2}, {0, 2}, leaf}, 0, "reached twice");
  refuses({{1, 2, 2}, leaf, leaf}, 0, "splits on feature 2");
  refuses({{1, 2}, leaf, {}}, 0, "leaf with 0 values");
}

}  // namespace
}  // namespace shardwood::test
