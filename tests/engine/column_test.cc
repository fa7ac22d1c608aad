#include "data/layout/column.h"

#include <numeric>

#include "runtime/stats.h"
#include "support.h"

namespace shardwood::test {
namespace {

class ColumnTest : public OnEachPlacement {};

std::vector<int> Counting(std::size_t n, int first = 0) {
  std::vector<int> values(n);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_P(ColumnTest, KeepsEveryPlaneThroughAnyMove) {
  for (std::size_t const n_rows : {0, 1, 5, 1000}) {
    Column<int> column{Lay(n_rows), 3, 2};
    column.Upload(Counting(n_rows * 3), 0);
    column.Upload(Counting(n_rows * 3, -7), 1);
    for (auto const& placement : Placements()) {
      column.Reshard(Place(Context(), placement, n_rows, 1));
      EXPECT_EQ(column.ToHost(0), Counting(n_rows * 3));
      EXPECT_EQ(column.ToHost(1), Counting(n_rows * 3, -7));
    }
  }
}

TEST_P(ColumnTest, MoreShardsOnOneDeviceCopyNothing) {
  SetSwitch(Switch::kCpuDevices, 0);
  Placement placement{std::min(GetParam().n_gpus, 1), {}, 1};
  auto column = Column<int>::FromHost(Place(Context(), placement, 100, 1), Counting(100), 1);
  StreamScope const scope{column.Rows()->Devices().At(0)};
  auto const* before = column.On(0);
  placement.n_shards = GetParam().n_shards + 1;
  column.Reshard(Place(Context(), placement, 100, 1));
  EXPECT_EQ(column.On(0), before);
  EXPECT_EQ(column.ToHost(), Counting(100));
  Placements();  // Restores the switch.
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(ColumnTest);

}  // namespace
}  // namespace shardwood::test
