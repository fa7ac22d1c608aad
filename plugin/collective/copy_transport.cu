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
class CopyTransport final : public Transport {
 public:
  explicit CopyTransport(DeviceGroup const& group) : group_{group} {}

  void AllReduce(Op op, Arrays arrays, std::size_t count) override {
    auto const block = DivRoundUp(count, group_.Size());
    CombineBlocks(op, arrays, block, count);
    Step([&](int rank, Stream& stream, int peer) {
      auto const first = std::min(count, peer * block);
      stream.CopyFrom(group_.At(peer), arrays[rank] + first, arrays[peer] + first,
                      std::min(block, count - first) * sizeof(std::int64_t));
    });
  }

  void ReduceScatter(Arrays arrays, std::size_t count) override {
    CombineBlocks(Op::kSum, arrays, count, count * group_.Size());
  }

 private:
  void CombineBlocks(Op op, Arrays arrays, std::size_t block, std::size_t count) {
    Barrier();
    Step([&](int rank, Stream& stream, int peer) {
      auto const first = std::min(count, rank * block);
      Buffer<std::int64_t> const theirs{stream, std::min(block, count - first)};
      stream.CopyFrom(group_.At(peer), theirs.Data(), arrays[peer] + first,
                      theirs.Size() * sizeof(std::int64_t));
      ForEach(stream, theirs.Size(), CombineInto{op, arrays[rank] + first, theirs.Data()});
    });
    if (CountDown(Switch::kStallAfter)) {
      AwaitOrTimeOut(group_.At(group_.Size() - 1), [] { return false; });
    }
  }

  /// Lets each rank read from every other. No array may be freed before that, even on failure.
  template <typename Work>
  void Step(Work const& work) {
    try {
      group_.Run([&](int rank, Stream& stream) {
        for (int step = 1; step < group_.Size(); ++step) {
          work(rank, stream, (rank + step) % group_.Size());
        }
      });
    } catch (...) {
      Barrier();
      throw;
    }
    Barrier();
  }

  void Barrier() {
    for (int rank = 1; rank < group_.Size(); ++rank) group_.At(0).WaitFor(group_.At(rank));
    for (int rank = 1; rank < group_.Size(); ++rank) group_.At(rank).WaitFor(group_.At(0));
  }

  DeviceGroup const& group_;
};

}  // namespace

std::unique_ptr<Transport> MakeCopyTransport(DeviceGroup const& group) {
  return std::make_unique<CopyTransport>(group);
}

}  // namespace shardwood
