// Collectives among the ranks of one process, and the threads that run them.

#include "collective/group_rank.h"
#include "data/input/pieces.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/warnings.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

using Values = std::vector<std::int64_t>;

class CollectiveTest : public OnEachPlacement {
 protected:
  static std::int64_t ValueOf(int rank, std::size_t i) {
    return static_cast<std::int64_t>(RandomKey{}.With(rank).With(i).Bits()) / 16;
  }

  /// What each rank's array of `count` values holds after `collective`.
  static std::vector<Values> After(
      DeviceGroup& group, std::size_t count,
      std::function<void(GroupRank&, std::int64_t*)> const& collective) {
    std::vector<Buffer<std::int64_t>> arrays(group.Size());
    DeviceGroup::CollectiveLock const lock{Comm(), group};
    group.RunTogether(Comm(), [&](GroupRank& self) {
      Values own(count);
      for (std::size_t i = 0; i < count; ++i) own[i] = ValueOf(self.Rank(), i);
      arrays[self.Rank()] = {self.GetStream(), own};
      collective(self, arrays[self.Rank()].Data());
      self.WaitForCollectives();
    });
    std::vector<Values> results(group.Size());
    std::ranges::transform(arrays, results.begin(), &Buffer<std::int64_t>::ToHost);
    return results;
  }

  static Values Combined(Op op, int n_ranks, std::size_t count) {
    Values all(count, Identity(op));
    for (int rank = 0; rank < n_ranks; ++rank) {
      for (std::size_t i = 0; i < count; ++i) all[i] = Combine(op, all[i], ValueOf(rank, i));
    }
    return all;
  }

  static void CheckCollectives(DeviceGroup& group, std::size_t count) {
    for (auto const op : {Op::kSum, Op::kMax}) {
      auto const reduce = [&](GroupRank& self, auto* array) { self.AllReduce(op, array, count); };
      EXPECT_EQ(After(group, count, reduce),
                std::vector(group.Size(), Combined(op, group.Size(), count)));
    }
    auto const scatter = [&](GroupRank& self, auto* array) { self.ReduceScatter(array, count); };
    auto const results = After(group, count * group.Size(), scatter);
    auto const sums = Combined(Op::kSum, group.Size(), count * group.Size());
    for (std::size_t i = 0; i < sums.size(); ++i) ASSERT_EQ(results[i / count][i], sums[i]);
  }
};

TEST_P(CollectiveTest, EveryKindOfLinkGivesTheSameSums) {
  auto& group = Lay(10)->Devices();
  for (std::size_t const count : {1, 2, 7, 1000}) {  // With 1 or 2, some rank's block is empty.
    CheckCollectives(group, count);
    for (auto const which : {Switch::kNoPeerAccess, Switch::kBrokenLinks}) {
      Switched const links{which, 1};
      CheckCollectives(group, count);
    }
  }
  TakeWarnings();
}

TEST_P(CollectiveTest, TheErrorOfAnyRankFreesTheOthersAndReachesTheCaller) {
  auto& group = Lay(10)->Devices();
  for (int failing = 0; failing < group.Size(); ++failing) {
    try {
      After(group, 5, [&](GroupRank& self, std::int64_t* array) {
        self.AllReduce(Op::kSum, array, 5);
        if (self.Rank() == failing) Fail("Rank ", failing, " has failed.");
        self.AllReduce(Op::kSum, array, 5);
      });
      ADD_FAILURE() << "The error was swallowed.";
    } catch (Error const& error) {
      EXPECT_EQ(error.what(), "Rank " + std::to_string(failing) + " has failed.");
    }
    CheckCollectives(group, 5);
  }
}

TEST_P(CollectiveTest, ADepthwiseTreeTakesTwoJoinsAtAnyDepth) {
  Configured const settings{{.tuning = {.device_planning = Tuning::Choice::kWherePossible}}};
  Bench bench{RandomTable(2000, 5), RandomGradients(2000)};
  for (int const depth : {1, 3, 8}) {
    bench.Grow(GetParam(), {.split = {.max_depth = depth}});
    EXPECT_EQ(bench.joins_of_last_tree, Lay(2000)->Devices().Size() > 1 ? 2 : 0);
  }
}

TEST_P(CollectiveTest, DevicesTakeTurnsInAnUpload) {
  constexpr std::size_t kColumns = 64;
  constexpr std::size_t kRows = 400'000;
  auto const layout = Lay(kRows);
  Chunk const chunk{.n_rows = kRows, .read = [](auto begin, auto end, auto, float* out) {
                      std::fill_n(out, (end - begin) * kColumns, 1.0F);
                    }};
  auto const n_ranks = layout->Devices().Size();
  std::vector<int> ranks;
  std::vector<std::size_t> rows_seen(n_ranks);
  ForEachPiece(*layout, chunk, {0, kColumns}, [&](Piece const& piece) {
    ranks.push_back(piece.rank);
    EXPECT_EQ(piece.rank_row, rows_seen[piece.rank]);
    rows_seen[piece.rank] += piece.rows.n_rows;
  });
  ASSERT_GE(ranks.size(), 2 * n_ranks) << "Each device needs several pieces.";
  for (int rank = 0; rank < n_ranks; ++rank) {
    EXPECT_EQ(ranks[rank], rank);
    EXPECT_EQ(ranks[n_ranks + rank], rank);
    EXPECT_EQ(rows_seen[rank], layout->RowsOn(rank));
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(CollectiveTest);

}  // namespace
}  // namespace shardwood::test
