// Counting pairs gives the bits of the curve, or leaves the case to it.
#include "metric/auc_pairs.h"

#include <random>

#include "metric/catalogue.h"
#include "support.h"

namespace shardwood::test {
namespace {

class AucPairsTest : public OnEachPlacement {
 protected:
  static Fields FieldsOn(LayoutPtr const& layout, std::vector<float> const& labels) {
    HostFields const host{.n_rows = labels.size(), .labels = labels};
    Fields fields;
    fields.Update(layout, host, FieldHashes::Of(host));
    return fields;
  }

  static std::optional<double> FromPairs(std::vector<float> const& labels,
                                         std::vector<float> const& predictions) {
    auto const layout = Lay(labels.size());
    return RocAreaFromPairs(FieldsOn(layout, labels),
                            Column<float>::FromHost(layout, predictions, 1));
  }
};

TEST_P(AucPairsTest, EqualsTheAreaOfTheCurve) {
  std::mt19937 random{3};
  for (std::size_t const n_rows : {2, 100, 4096, 4097, 25'000, 140'000}) {
    for (unsigned const n_values : {1U, 5U, 1U << 20}) {
      std::vector<float> labels{0, 1};
      std::vector<float> predictions{-0.0F, 0.0F};
      while (labels.size() < n_rows) {
        labels.push_back(random() % 3 == 0 ? 1 : 0);
        predictions.push_back(static_cast<float>(random() % n_values) - 2 + labels.back());
      }
      auto const cpu = Reference(n_rows);
      auto const expected =
          RocAuc(Comm(), {}, FieldsOn(cpu, labels), Column<float>::FromHost(cpu, predictions, 1));
      bool const has_one_device = GetParam().n_shards == 1;
      EXPECT_EQ(FromPairs(labels, predictions),
                has_one_device ? std::optional{expected} : std::nullopt);
    }
  }
}

TEST_P(AucPairsTest, LeavesOtherLabelsToTheCurve) {
  EXPECT_FALSE(FromPairs({0, 0.5F, 1}, {1, 2, 3}));
  EXPECT_FALSE(FromPairs({0, 2, 1}, {1, 2, 3}));
  EXPECT_FALSE(FromPairs({1, 1, 1}, {1, 2, 3}));
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(AucPairsTest);

}  // namespace
}  // namespace shardwood::test
