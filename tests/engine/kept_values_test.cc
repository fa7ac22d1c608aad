// A matrix's kept values, and a custom objective's arrays, on their way between devices.
#include "data/kept_values.h"

#include <limits>

#include "api/user_gradients.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

class KeptValuesTest : public OnEachPlacement {};

using Cell = std::tuple<std::size_t, std::uint32_t, float>;

/// Has a value in one of `step` cells, so that a large step makes it sparse.
TableSource Numbered(std::size_t n_rows, std::size_t step,
                     std::span<std::uint64_t const> rows = {}) {
  return {n_rows, std::vector<std::uint8_t>(20), [=](std::size_t i, std::uint32_t column) {
            auto const cell = (rows.empty() ? i : rows[i]) * 20 + column;
            return cell % step == 0 ? static_cast<float>(cell) : kMissing;
          }};
}

template <typename ForEachPage>
std::vector<Cell> CellsIn(ForEachPage const& for_each_page) {
  std::vector<Cell> cells;
  for_each_page([&](HostPage const& page) {
    for (std::size_t row = 0; row < page.Rows(); ++row) {
      for (auto const [column, value] : page.Row(row)) {
        cells.emplace_back(page.first_row + row, column, value);
      }
    }
  });
  return cells;
}

std::vector<Cell> CellsOf(RawMatrix const& values) {
  return CellsIn([&](auto const& visit) { ForEachPageOf(values, {}, visit); });
}

std::vector<Cell> CellsOf(RowSource const& source) {
  return CellsIn([&](auto const& visit) { source.ForEachPage(visit); });
}

Table Floats(std::vector<float> const& values, std::size_t width) {
  ArrayColumn const first{reinterpret_cast<std::byte const*>(values.data()),
                          static_cast<std::int64_t>(width * sizeof(float)), ValueType::kFloat32};
  return {"The array", {{first, sizeof(float), values.size() / width, width}}};
}

TEST_P(KeptValuesTest, TheyAreReadBackAndCounted) {
  for (auto const step : {2, 13}) {
    auto const source = Numbered(101, step);
    RawMatrix const values{Lay(101), source};
    EXPECT_EQ(static_cast<bool>(values.Sparse()), step == 13);
    EXPECT_EQ(CellsOf(values), CellsOf(source));
    EXPECT_EQ(CountFiniteValues(values), source.Values());
  }
}

TEST_P(KeptValuesTest, AnInfinityIsRefused) {
  TableSource const source{9, {0}, [](std::size_t row, std::uint32_t) {
                             return row == 7 ? std::numeric_limits<float>::infinity() : 0;
                           }};
  EXPECT_THROW(CountFiniteValues(RawMatrix{Lay(9), source}), Error);
}

TEST_P(KeptValuesTest, ASliceSurvivesAnyFaultAndLeaksNothing) {
  std::vector<std::uint64_t> const rows{40, 0, 40, 7, 39, 21, 20, 3, 33};
  auto const expected = CellsOf(Numbered(rows.size(), 3, rows));
  for (auto const& from : {Lay(41), Reference(41)}) {
    RawMatrix const all{from, Numbered(41, 3)};
    auto const held = GetStat(Stat::kBytesHeld);
    int n_faults = 0;
    for (bool failed = true; failed; ++n_faults) {
      try {
        Switched const fault{Switch::kFailAfter, n_faults + 1};
        EXPECT_EQ(CellsOf(GatherRows(all, rows, Lay(rows.size()))), expected);
        failed = false;
      } catch (Error const&) {
        EXPECT_EQ(GetStat(Stat::kBytesHeld), held);
      }
    }
    EXPECT_GT(n_faults, 5);
  }
}

TEST_P(KeptValuesTest, EachTargetsGradientsBecomeAPlaneOfPairs) {
  std::vector<float> const grad{1, 2, 3, 4, 5, 6};
  std::vector<float> const hess{7, 8, 9, 10, 11, 12};
  Gradients pairs;
  api::ReadGradients({Floats(grad, 2), Floats(hess, 2)}, Lay(3), &pairs);
  for (std::size_t i = 0; i < grad.size(); ++i) {
    auto const pair = pairs.ToHost(i % 2)[i / 2];
    EXPECT_EQ(std::pair(pair.grad, pair.hess), std::pair(grad[i], hess[i]));
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(KeptValuesTest);

}  // namespace
}  // namespace shardwood::test
