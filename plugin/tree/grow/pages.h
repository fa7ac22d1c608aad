// Growing trees on rows that do not fit in a GPU's memory.
//
// A spill device keeps its shards, here called pages, in pinned host memory. Two staging areas in
// the GPU's memory alternate: kernels work on the page in one while the next is copied into the
// other.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <vector>

#include "runtime/buffer.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// Only what kernels read at random is staged: bins and gradients. Positions are read in order, so
/// they stay in host memory.
class PagePipeline {
 public:
  /// The bins must be in host memory, and complete.
  PagePipeline(Stream& stream, std::vector<ShardView> shards);

  /// Calls `work` for each page, with a view of the tree that has that page as its only shard.
  void ForEachPage(TreeView const& tree, std::function<void(TreeView const&)> const& work);
  /// The same for work that reads one bin of each row, and no staged gradients. Here a page keeps
  /// its offset among the device's rows.
  void ForEachPage(std::function<void(ShardView const&)> const& work);

 private:
  struct StagingArea {
    Buffer<std::byte> cells;
    Buffer<std::uint64_t> offsets;
    Buffer<GradientPair> gradients;
  };

  void Fetch(std::size_t page, GradientView gradients);
  /// Calls `work` for each page, after starting to fetch the next one.
  void RunPipeline(GradientView gradients, std::function<void(std::size_t page)> const& work);

  Stream& stream_;
  std::vector<ShardView> pages_;
  std::size_t most_rows_ = 0;
  std::array<StagingArea, 2> areas_;
  std::vector<ShardView> staged_;  ///< Each page, with pointers into its staging area.
  Buffer<ShardView> staged_on_device_;
  Buffer<std::uint32_t> row_lists_;
};

}  // namespace shardwood
