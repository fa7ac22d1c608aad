// Collectives without NCCL, for the CPU and wherever NCCL cannot be used.
//
// Each rank combines one block of every rank's array. Where all devices reach each other's memory,
// that takes one kernel for each rank, or for a small array one in all. Otherwise the blocks are
// copied.
#include <algorithm>
#include <array>
#include <functional>

#include "collective/transport.h"
#include "runtime/for_each.h"
#include "runtime/peer_copy.h"

namespace shardwood {
namespace {

/// A kernel's parameters hold an address for each rank, so larger groups copy.
constexpr int kMostDirectRanks = 16;

/// Up to this many values, one device does all the combining. That takes a third of the CUDA calls,
/// and they cost more than moving these few bytes.
constexpr std::size_t kMostForOneRank = 1 << 14;

/// Reads one block in the arrays of all ranks, and writes the result to the first `n_targets`.
struct CombineDirectly {
  Op op;
  std::array<std::int64_t*, kMostDirectRanks> blocks;  ///< The rank's own comes first.
  int n_ranks;
  int n_targets;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto value = blocks[0][i];
    for (int rank = 1; rank < n_ranks; ++rank) value = Combine(op, value, blocks[rank][i]);
    for (int rank = 0; rank < n_targets; ++rank) blocks[rank][i] = value;
  }
};

struct CombineInto {
  Op op;
  std::int64_t* target;
  std::int64_t const* source;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    target[i] = Combine(op, target[i], source[i]);
  }
};

/// An array of `count` values, cut into a block for each rank. The last ones may be short or empty.
struct Blocks {
  std::size_t count;
  std::size_t full_size;

  [[nodiscard]] std::size_t First(int rank) const { return std::min(count, rank * full_size); }
  [[nodiscard]] std::size_t Size(int rank) const { return First(rank + 1) - First(rank); }
};

/// Makes the work that any rank queues from now on wait for what all ranks have queued so far, and
/// for what `between` then queues on rank 0. No rank replaces its mark too early: rank 0 needs the
/// others' only in this meeting, and they have used rank 0's before they come to the next.
void Barrier(GroupRank& self, std::function<void()> const& between = [] {}) {
  auto const& group = self.Group();
  auto& stream = self.GetStream();
  if (self.Rank() != 0) stream.Mark();
  self.Meet([&] {
    for (int rank = 1; rank < group.Size(); ++rank) stream.WaitForMarkOf(group.At(rank));
    between();
    stream.Mark();
  });
  if (self.Rank() != 0) stream.WaitForMarkOf(group.At(0));
}

/// Calls `work(peer)` for each other rank. Each rank starts with another, which spreads the load.
template <typename Work>
void ForEachPeer(GroupRank const& self, Work const& work) {
  auto const n_ranks = self.Group().Size();
  for (int step = 1; step < n_ranks; ++step) work((self.Rank() + step) % n_ranks);
}

class CopyingTransport final : public Transport {
 public:
  explicit CopyingTransport(bool is_direct) : is_direct_{is_direct} {}

  void AllReduce(GroupRank& self, Op op, std::int64_t* array, std::size_t count) override {
    if (is_direct_ && count <= kMostForOneRank) {
      self.StallPoint();
      return Barrier(self, [&] { QueueDirectly(self, op, 0, count, true); });
    }
    Blocks const blocks{count, DivRoundUp(count, self.Group().Size())};
    CombineOwnBlock(self, op, blocks, true);
    if (is_direct_) return;
    ForEachPeer(self, [&](int peer) {
      auto const first = blocks.First(peer);
      self.GetStream().CopyFrom(self.Group().At(peer), array + first, self.Arrays()[peer] + first,
                                blocks.Size(peer) * sizeof(std::int64_t));
    });
    Barrier(self);
  }

  void ReduceScatter(GroupRank& self, std::int64_t* /*array*/, std::size_t count) override {
    CombineOwnBlock(self, Op::kSum, {count * self.Group().Size(), count}, false);
  }

 private:
  /// Combines `size` values from `first` on. With `for_all`, the other ranks get the result too.
  static void QueueDirectly(GroupRank& self, Op op, std::size_t first, std::size_t size,
                            bool for_all) {
    auto const arrays = self.Arrays();
    CombineDirectly combine{
        op, {arrays[self.Rank()] + first}, 1, for_all ? self.Group().Size() : 1};
    ForEachPeer(self,
                [&](int peer) { combine.blocks.at(combine.n_ranks++) = arrays[peer] + first; });
    ForEach(self.GetStream(), size, combine);
  }

  /// The barrier at the end keeps a rank from reusing its array while another still reads it.
  void CombineOwnBlock(GroupRank& self, Op op, Blocks blocks, bool for_all) const {
    Barrier(self);
    auto& stream = self.GetStream();
    auto const size = blocks.Size(self.Rank());
    auto const block_of = [&](int rank) { return self.Arrays()[rank] + blocks.First(self.Rank()); };
    if (is_direct_) {
      QueueDirectly(self, op, blocks.First(self.Rank()), size, for_all);
    } else {
      Buffer<std::int64_t> const theirs{stream, size};
      ForEachPeer(self, [&](int peer) {
        stream.CopyFrom(self.Group().At(peer), theirs.Data(), block_of(peer),
                        size * sizeof(std::int64_t));
        ForEach(stream, size, CombineInto{op, block_of(self.Rank()), theirs.Data()});
      });
    }
    self.StallPoint();
    Barrier(self);
  }

  bool is_direct_;
};

}  // namespace

Transport& CopyTransport(DeviceGroup const& group) {
  static auto* const direct = new CopyingTransport{true};
  static auto* const copying = new CopyingTransport{false};
  auto const reaches = [](Stream& one, Stream& other) { return PeerCopy{one, other}.IsMapped(); };
  return group.Size() <= kMostDirectRanks && group.HoldsForAllPairs(reaches) ? *direct : *copying;
}

}  // namespace shardwood
