// Copies between devices, the NCCL communicators that are kept, and waits that cannot end.
#include <numeric>

#include "collective/local_links.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/warnings.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

class PeerCopyTest : public OnEachPlacement {};

TEST_P(PeerCopyTest, CarriesMoreThanOneStagingBlockOverAnyLink) {
  auto const layout = Lay(10);
  auto& source = layout->Devices().At(0);
  auto& target = layout->Devices().At(layout->Devices().Size() - 1);
  std::vector<int> values(kTransferChunk / sizeof(int) + 3);
  std::iota(values.begin(), values.end(), 1);
  auto const bytes = std::ssize(values) * std::int64_t{sizeof(int)};
  Buffer<int> const sent{source, std::span<int const>{values}};
  for (int const is_broken : {0, 1}) {
    Switched const links{Switch::kBrokenLinks, is_broken};
    auto const staged = GetStat(Stat::kBytesStaged);
    auto const received = Buffer<int>::Zeros(target, values.size());
    target.WaitFor(source);
    target.CopyFrom(source, received.Address(), sent.Address(), bytes);
    EXPECT_TRUE(received.ToHost() == values);
    EXPECT_EQ(GetStat(Stat::kBytesStaged) - staged, &source == &target ? 0 : is_broken * bytes);
  }
  TakeWarnings();
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(PeerCopyTest);

class IdleTransport final : public Transport {
  void AllReduce(GroupRank&, Op, std::int64_t*, std::size_t) override {}
  void ReduceScatter(GroupRank&, std::int64_t*, std::size_t) override {}
};

TEST(LocalLinks, ADeviceKeepsThoseOfItsLastTwoSets) {
  auto const set = [](std::initializer_list<int> indices) {
    LocalLinks::Devices devices;
    for (auto const index : indices) devices.push_back(&Device::Cpu(index));
    return devices;
  };
  LocalLinks links;
  auto const add = [&](LocalLinks::Devices const& devices) {
    links.MakeRoomFor(devices);
    return links.Add(devices, std::make_unique<IdleTransport>());
  };
  auto* const apart = add(set({4, 5}));
  auto* const reused = add(set({0, 1}));
  add(set({0, 1, 2}));
  EXPECT_EQ(links.Find(set({0, 1})), reused);
  auto* const last = add(set({0, 3}));
  EXPECT_EQ(links.Find(set({0, 1, 2})), nullptr);
  EXPECT_EQ(links.Find(set({0, 1})), reused);
  EXPECT_EQ(links.Find(set({0, 3})), last);
  EXPECT_EQ(links.Find(set({4, 5})), apart);
  links.Drop(set({4, 5}));
  EXPECT_EQ(links.Find(set({4, 5})), nullptr);
}

TEST(WaitCheck, EndsAWaitWithItsOwnErrorOnlyWhileItLives) {
  auto const error_of_a_stall = [](double timeout_seconds) -> std::string {
    Configured const settings{{.timeout_seconds = timeout_seconds}};
    try {
      AwaitOrTimeOut(Context().On(Device::Cpu()), [] { return false; });
    } catch (Error const& error) {
      return error.what();
    }
    return "";
  };
  {
    WaitCheck const check{Context(), [] { Fail("A peer has died."); }};
    EXPECT_EQ(error_of_a_stall(60), "A peer has died.");
  }
  EXPECT_TRUE(error_of_a_stall(0.06).starts_with("Shardwood timed out"));
}

}  // namespace
}  // namespace shardwood::test
