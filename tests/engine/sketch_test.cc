#include "data/sketch/sketch.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>
#include <vector>

#include "data/bins/decode.h"
#include "data/bins/ingest.h"
#include "support.h"

namespace shardwood {
namespace {

constexpr std::size_t kRows = 3000;
constexpr std::size_t kColumns = 5;
constexpr int kMaxBin = 16;

/// Smooth, mostly zero, few-valued, categorical and absent features, in pages of `page_rows`.
class Mixture final : public RowSource {
 public:
  explicit Mixture(std::size_t page_rows) : page_rows_{page_rows} {
    std::mt19937 random{0};
    std::normal_distribution<float> normal;
    for (std::size_t row = 0; row < kRows; ++row) {
      if (row % 7 != 0) entries_.push_back({0, normal(random)});
      entries_.push_back({1, std::max(0.0F, normal(random) - 1)});
      entries_.push_back({2, std::round(normal(random))});
      entries_.push_back({3, static_cast<float>(random() % 20)});
      offsets_.push_back(entries_.size());
    }
  }

  [[nodiscard]] std::size_t Rows() const override { return kRows; }
  [[nodiscard]] std::size_t Columns() const override { return kColumns; }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override { return {0, 0, 0, 1, 0}; }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    for (std::size_t first = 0; first < kRows; first += page_rows_) {
      visit({first, std::span{offsets_}.subspan(first, std::min(page_rows_, kRows - first) + 1),
             entries_.data()});
    }
  }
  [[nodiscard]] HostPage All() const { return {0, offsets_, entries_.data()}; }

 private:
  std::size_t page_rows_;
  std::vector<std::uint64_t> offsets_{0};
  std::vector<Entry> entries_;
};

Column<float> Weights(LayoutPtr const& layout, bool present) {
  std::vector<float> weights(kRows);
  for (std::size_t row = 0; row < kRows; ++row) weights[row] = static_cast<float>(row % 5);
  return Column<float>::FromHost(layout, weights, present ? 1 : 0);
}

class SketchTest : public test::OnEachPlacement {};

TEST_P(SketchTest, CutsDependOnNeitherLayoutNorBatches) {
  Mixture const source{701};
  Cuts const none;
  // With 400 bins, 3,000 rows are few enough for XGBoost's own cuts.
  for (auto const& [weighted, max_bin] :
       {std::pair{false, kMaxBin}, {true, kMaxBin}, {false, 400}, {true, 400}}) {
    auto const one = Reference(kRows);
    auto const expected =
        Ingest(test::Comm(), one, Mixture{kRows}, Weights(one, weighted), max_bin, none).Summary();
    auto const layout = Lay(kRows);
    auto const weights = Weights(layout, weighted);
    for (std::size_t const width : {1, 2, 5}) {
      Sketch sketch{test::Comm(), weights, source.Categorical(), max_bin, none, {}};
      RawMatrix batch{layout, width};
      for (std::size_t first = 0; first < kColumns; first += width) {
        batch.Load(source, {first, std::min(width, kColumns - first)}, nullptr);
        sketch.Add(test::Comm(), batch, 2);
      }
      auto const summary = sketch.Finish();
      EXPECT_EQ(summary.cuts.starts, expected.cuts.starts);
      EXPECT_EQ(summary.cuts.values, expected.cuts.values);
      EXPECT_EQ(summary.has_missing, (std::vector<std::uint8_t>{1, 0, 0, 0, 1}));
      EXPECT_EQ(summary.n_values, source.Values());
    }
  }
}

TEST_P(SketchTest, EachValueDecodesToTheLastCutNotAboveIt) {
  Mixture const source{701};
  auto const bins = Ingest(test::Comm(), Lay(kRows), source, {}, kMaxBin, {});
  auto const& cuts = bins.Summary().cuts;
  std::size_t n_rows = 0;
  auto const check = [&](HostPage const& page) {
    for (std::size_t row = 0; row < page.Rows(); ++row, ++n_rows) {
      auto const values = source.All().Row(page.first_row + row);
      ASSERT_EQ(page.Row(row).size(), values.size());
      for (std::size_t i = 0; i < values.size(); ++i) {
        auto const [column, value] = values[i];
        auto edge = -std::numeric_limits<float>::infinity();
        for (auto bin = cuts.starts[column]; bin < cuts.starts[column + 1]; ++bin) {
          if (cuts.values[bin] <= value) edge = cuts.values[bin];
        }
        EXPECT_EQ(page.Row(row)[i].column, column);
        EXPECT_EQ(page.Row(row)[i].value, edge);
      }
    }
  };
  Decode(bins, {}, check);
  EXPECT_EQ(n_rows, kRows);
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(SketchTest);

}  // namespace
}  // namespace shardwood
