// Collectives made of copies between devices, for the CPU and wherever NCCL cannot be used.
#include <algorithm>

#include "collective/transport.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct CombineInto {
  Op op;
  std::int64_t* target;
  std::int64_t const* source;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    target[i] = Combine(op, target[i], source[i]);
  }
};

/// Each rank combines one block of every array, and then the ranks fetch each other's blocks.
class CopyingTransport final : public Transport {
 public:
  void AllReduce(DeviceGroup const& group, Op op, Arrays arrays, std::size_t count) override {
    auto const block = DivRoundUp(count, group.Size());
    CombineBlocks(group, op, arrays, block, count);
    ForEachPeer(group, [&](int rank, Stream& stream, int peer) {
      auto const first = std::min(count, peer * block);
      stream.CopyFrom(group.At(peer), arrays[rank] + first, arrays[peer] + first,
                      std::min(block, count - first) * sizeof(std::int64_t));
    });
  }

  void ReduceScatter(DeviceGroup const& group, Arrays arrays, std::size_t count) override {
    CombineBlocks(group, Op::kSum, arrays, count, count * group.Size());
  }

 private:
  static void CombineBlocks(DeviceGroup const& group, Op op, Arrays arrays, std::size_t block,
                            std::size_t count) {
    Barrier(group);
    ForEachPeer(group, [&](int rank, Stream& stream, int peer) {
      auto const first = std::min(count, rank * block);
      Buffer<std::int64_t> const theirs{stream, std::min(block, count - first)};
      stream.CopyFrom(group.At(peer), theirs.Data(), arrays[peer] + first,
                      theirs.Size() * sizeof(std::int64_t));
      ForEach(stream, theirs.Size(), CombineInto{op, arrays[rank] + first, theirs.Data()});
    });
    if (CountDown(Switch::kStallAfter)) {
      AwaitOrTimeOut(group.At(group.Size() - 1), [] { return false; });
    }
  }

  /// Calls `work(rank, stream, peer)` for each pair of ranks. The barrier at the end keeps a rank
  /// from freeing its array while another still reads it, also after a failure.
  template <typename Work>
  static void ForEachPeer(DeviceGroup const& group, Work const& work) {
    try {
      group.Run([&](int rank, Stream& stream) {
        for (int step = 1; step < group.Size(); ++step) {
          work(rank, stream, (rank + step) % group.Size());
        }
      });
    } catch (...) {
      Barrier(group);
      throw;
    }
    Barrier(group);
  }

  static void Barrier(DeviceGroup const& group) {
    for (int rank = 1; rank < group.Size(); ++rank) group.At(0).WaitFor(group.At(rank));
    for (int rank = 1; rank < group.Size(); ++rank) group.At(rank).WaitFor(group.At(0));
  }
};

}  // namespace

Transport& CopyTransport() {
  static auto* const transport = new CopyingTransport;
  return *transport;
}

}  // namespace shardwood
