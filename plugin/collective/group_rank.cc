#include "collective/group_rank.h"

#include "collective/transport.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

void CountExchange(std::size_t count) {
  AddStat(Stat::kExchanges);
  AddStat(Stat::kBytesExchanged, static_cast<std::int64_t>(count * sizeof(std::int64_t)));
}

}  // namespace

bool GroupRank::HasNcclBetweenWorkers() const { return shared_.comm.gpu_link.transport != nullptr; }

void GroupRank::Exchange(std::int64_t* array, std::size_t count,
                         std::function<void()> const& start) {
  if ((Group().Size() == 1 && !HasNcclBetweenWorkers()) || count == 0) return;
  FaultPoint("collective");
  shared_.arrays[rank_] = array;
  start();
  if (rank_ == 0) CountExchange(count);
}

void GroupRank::AllReduce(Op op, std::int64_t* array, std::size_t count) {
  Exchange(array, count, [&] { shared_.transport.AllReduce(*this, op, array, count); });
  // Workers with no NCCL between them have so far added up only their own devices' arrays.
  if (shared_.comm.IsDistributed() && !HasNcclBetweenWorkers()) {
    AllReduceOnHost(op, array, count);
  }
}

void GroupRank::AllReduceOnHost(Op op, std::int64_t* array, std::size_t count) {
  auto& stream = GetStream();
  auto const bytes = count * sizeof(std::int64_t);
  auto& values = shared_.host_values;
  bool const is_in_place = !stream.IsGpu() && Group().Size() == 1;
  Meet([&] {
    if (!is_in_place) {
      values.resize(count);
      stream.Download(values.data(), array, bytes);
    }
    shared_.comm.AllReduce(op, {is_in_place ? array : values.data(), count});
    CountExchange(count);
  });
  if (!is_in_place) stream.Upload(array, values.data(), bytes);
}

void GroupRank::ReduceScatter(std::int64_t* array, std::size_t count) {
  Exchange(array, count * Group().Size(),
           [&] { shared_.transport.ReduceScatter(*this, array, count); });
}

void GroupRank::WaitForCollectives() { shared_.transport.WaitForCollectives(GetStream()); }

void GroupRank::StallPoint() const {
  if (rank_ == Group().Size() - 1 && CountDown(Switch::kStallAfter)) {
    AwaitOrTimeOut(GetStream(), [] { return false; });
  }
}

}  // namespace shardwood
