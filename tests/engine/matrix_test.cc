// A matrix that boosters with different contexts and placements use in turn.
#include "data/matrix.h"

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "data/bins/decode.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "support.h"

namespace shardwood::test {
namespace {

constexpr std::size_t kRows = 200;
constexpr int kMaxBin = 16;

/// Two values in each row. With few columns the matrix is stored densely, and with many sparsely.
class TwoValuesARow final : public RowSource {
 public:
  explicit TwoValuesARow(std::uint32_t n_columns) : n_columns_{n_columns} {
    for (std::uint32_t row = 0; row < kRows; ++row) {
      entries_.push_back({0, static_cast<float>(row)});
      entries_.push_back({1 + row % (n_columns - 1), static_cast<float>(row % 11)});
      offsets_.push_back(entries_.size());
    }
  }

  [[nodiscard]] std::size_t Rows() const override { return kRows; }
  [[nodiscard]] std::size_t Columns() const override { return n_columns_; }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override {
    return std::vector<std::uint8_t>(n_columns_);
  }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    visit({0, offsets_, entries_.data()});
  }

 private:
  std::size_t n_columns_;
  std::vector<std::uint64_t> offsets_{0};
  std::vector<Entry> entries_;
};

/// A matrix with labels, bins and raw values.
struct Loaded {
  Loaded(Placement const& placement, std::uint32_t n_columns) : source{n_columns}, labels(kRows) {
    std::iota(labels.begin(), labels.end(), 0.0F);
    host = {.n_rows = kRows, .labels = labels};
    Place(Context(), placement);
    matrix.UpdateFields(host, FieldHashes::Of(host));
    bins = &matrix.Bins(Comm(), source, kMaxBin);
    raw = &matrix.Raw(source);
  }

  void Place(ExecutionContext& context, Placement const& placement) {
    matrix.Place(context, placement, host, source.Columns(), {});
  }

  /// The labels, and then the columns and values that the bins decode to.
  [[nodiscard]] std::vector<float> Values() const {
    auto values = matrix.CurrentFields().labels.ToHost();
    Decode(*bins, {}, [&](HostPage const& page) {
      for (auto const& entry : std::span{page.entries, page.offsets.back()}) {
        values.insert(values.end(), {static_cast<float>(entry.column), entry.value});
      }
    });
    return values;
  }

  /// Where every buffer lies. This throws unless each belongs to its stream in `matrix.Rows()`.
  [[nodiscard]] std::vector<void const*> Addresses() const {
    std::vector<void const*> addresses;
    for (auto const& shard : matrix.Rows()->Shards()) {
      StreamScope const scope{matrix.Rows()->Devices().At(shard.rank)};
      auto const binned = bins->On(shard);
      auto const values = raw->On(shard.rank);
      addresses.insert(addresses.end(), {matrix.CurrentFields().labels.On(shard), binned.rows,
                                         binned.features, binned.offsets, binned.entries,
                                         values.dense, values.offsets, values.entries});
    }
    return addresses;
  }

  TwoValuesARow source;
  std::vector<float> labels;
  HostFields host;
  ShardedMatrix matrix;
  BinnedMatrix const* bins;
  RawMatrix const* raw;
};

class MatrixTest : public OnEachPlacement {
 protected:
  std::shared_ptr<ExecutionContext> other_ = ExecutionContext::Acquire();
};

TEST_P(MatrixTest, AnotherContextTakesTheRowsWhereTheyLie) {
  for (std::uint32_t const n_columns : {3, 40}) {
    Loaded loaded{GetParam(), n_columns};
    ASSERT_EQ(loaded.bins->Format(), n_columns == 3 ? BinFormat::kBytes : BinFormat::kSparse);
    auto const old_layout = loaded.matrix.Rows();
    auto const values = loaded.Values();
    auto const addresses = loaded.Addresses();
    auto const fields_version = loaded.matrix.CurrentFields().version;
    auto const bins_version = loaded.bins->Version();
    auto const moves = std::pair{GetStat(Stat::kReshards), GetStat(Stat::kBytesMoved)};

    SetSwitch(Switch::kFailAfter, 1);  // The first allocation, copy or launch would throw.
    EXPECT_NO_THROW(loaded.Place(*other_, GetParam()));
    SetSwitch(Switch::kFailAfter, 0);

    EXPECT_EQ(&loaded.matrix.Rows()->Devices().GetContext(), other_.get());
    EXPECT_EQ(loaded.matrix.Rows()->Shards(), old_layout->Shards());
    EXPECT_EQ(loaded.Addresses(), addresses);
    EXPECT_EQ(loaded.Values(), values);
    EXPECT_EQ(std::pair(GetStat(Stat::kReshards), GetStat(Stat::kBytesMoved)), moves);
    EXPECT_EQ(loaded.matrix.CurrentFields().version, fields_version);
    EXPECT_NE(loaded.bins->Version(), bins_version);
    for (auto const& shard : old_layout->Shards()) {
      StreamScope const scope{old_layout->Devices().At(shard.rank)};
      EXPECT_THROW((void)loaded.matrix.CurrentFields().labels.On(shard), Error);
      EXPECT_THROW((void)loaded.bins->On(shard), Error);
      EXPECT_THROW((void)loaded.raw->On(shard.rank), Error);
    }

    // What the first booster has cached is valid again when the matrix comes back.
    loaded.Place(Context(), GetParam());
    EXPECT_TRUE(*loaded.matrix.Rows() == *old_layout);
    EXPECT_EQ(loaded.Addresses(), addresses);
    EXPECT_EQ(loaded.bins->Version(), bins_version);
  }
}

TEST_P(MatrixTest, AMoveInAnotherContextEndsTheOldVersionOfTheBins) {
  Loaded loaded{GetParam(), 3};
  auto const version = loaded.bins->Version();
  auto const reshards = GetStat(Stat::kReshards);
  loaded.Place(*other_, {0, {}, 5});
  loaded.Place(*other_, GetParam());
  loaded.Place(Context(), GetParam());
  EXPECT_EQ(GetStat(Stat::kReshards), reshards + 2);
  EXPECT_NE(loaded.bins->Version(), version);
}

TEST_P(MatrixTest, AFailedMoveInAnotherContextLeavesTheMatrixUsable) {
  for (std::uint32_t const n_columns : {3, 40}) {
    Loaded loaded{GetParam(), n_columns};
    auto const values = loaded.Values();
    int failures = 0;
    for (bool done = false; !done;) {
      SetSwitch(Switch::kFailAfter, failures + 1);
      try {
        loaded.Place(*other_, {0, {}, 5});
        done = true;
      } catch (Error const&) {
        ++failures;
      }
      SetSwitch(Switch::kFailAfter, 0);
      loaded.Place(Context(), GetParam());
      ASSERT_NO_THROW((void)loaded.Addresses());
      ASSERT_EQ(loaded.Values(), values);
    }
    EXPECT_GT(failures, 3);
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(MatrixTest);

TEST(Matrix, TheSamePlacementFollowsTheDevicesThatItAllows) {
  Placement const placement{0, {}, 3};
  SetSwitch(Switch::kCpuDevices, 3);
  Loaded loaded{placement, 3};
  EXPECT_EQ(loaded.matrix.Rows()->Devices().Size(), 3);
  SetSwitch(Switch::kCpuDevices, 1);
  loaded.Place(Context(), placement);
  EXPECT_EQ(loaded.matrix.Rows()->Devices().Size(), 1);
  Placements();  // Restores the switch.
}

}  // namespace
}  // namespace shardwood::test
