#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <vector>

#include "runtime/buffer.h"
#include "tree/grow/state.h"

namespace shardwood {

/// Streams the shards of an overflow device through two slots of its GPU's own memory. Only what
/// kernels gather is staged: bins and gradients. Positions are read in order, where they lie.
class PageStream {
 public:
  /// The bins must be in host memory, and complete.
  PageStream(Stream& stream, std::vector<ShardView> shards);

  /// Calls `work` with a view of each shard alone, while the next is on its way.
  void ForEachPage(TreeView const& tree, std::function<void(TreeView const&)> const& work);
  /// The same for work that reads one bin of each row. A shard keeps its offset among the rows.
  void ForEachPage(std::function<void(ShardView const&)> const& work);

 private:
  struct Slot {
    Buffer<std::byte> cells;
    Buffer<std::uint64_t> offsets;
    Buffer<GradientPair> gradients;
  };

  void Fetch(std::size_t page, GradientView gradients);
  void Stream(GradientView gradients, std::function<void(std::size_t page)> const& work);

  Stream& stream_;
  std::vector<ShardView> pages_;
  std::size_t most_rows_ = 0;
  std::array<Slot, 2> slots_;
  std::vector<ShardView> staged_;  ///< Each page as it looks in its slot.
  Buffer<ShardView> staged_on_device_;
  Buffer<std::uint32_t> lists_;
};

}  // namespace shardwood
