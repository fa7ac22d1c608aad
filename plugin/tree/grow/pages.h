// Growing trees on rows that do not fit in a GPU's memory.
//
// A spill device keeps its shards, here called pages, in pinned host memory. Each level of a tree
// makes a pass over them: kernels work on a copy of one page in the GPU's memory while the next is
// being copied. The GPU keeps as many copies as it has room for, and passes run forwards and
// backwards in turn. So a pass begins with the pages that the last one left there, and fetches only
// the others.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/buffer.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// Equal areas of a GPU's memory, each for one page's bins or gradients. Page p has area p modulo
/// their number. With at least two, a page's neighbour can thus arrive while it is in use.
class PageAreas {
 public:
  PageAreas() = default;
  PageAreas(Stream& stream, std::size_t n_areas, std::size_t area_bytes)
      : memory_{stream, n_areas * area_bytes}, area_bytes_{area_bytes}, held_(n_areas, kNoPage) {}

  [[nodiscard]] std::byte* Of(std::size_t page) const {
    return memory_.Data() + page % held_.size() * area_bytes_;
  }
  [[nodiscard]] bool Holds(std::size_t page) const { return held_[page % held_.size()] == page; }
  /// Calls `fetch` with the page's area, unless the page is there already.
  void Load(std::size_t page, std::function<void(std::byte*)> const& fetch);
  void ForgetAll() { std::fill(held_.begin(), held_.end(), kNoPage); }

 private:
  static constexpr std::size_t kNoPage = SIZE_MAX;

  Buffer<std::byte> memory_;
  std::size_t area_bytes_ = 0;
  std::vector<std::size_t> held_;  ///< [area]: its page.
};

/// What kernels read at random is copied: bins and gradients. Positions are read in order, so
/// kernels can reach them in host memory.
class PagePipeline {
 public:
  /// The bins must be in host memory, and complete. `room` is the GPU memory to use: first for
  /// bins, then for the gradients of `n_targets` targets, and last for positions. Two pages' bins
  /// and gradients get memory in any case.
  PagePipeline(Stream& stream, std::vector<ShardView> shards, std::uint32_t n_targets,
               std::size_t room);

  /// Must come before each tree, since the copies of the gradients are those of the last one.
  void ForgetGradients() { gradients_.ForgetAll(); }
  /// GPU memory for the positions of all rows, or null if there was no room for them.
  [[nodiscard]] std::uint32_t* Positions() const { return positions_.Data(); }

  /// Calls `work` for each page, in any order, with a view of the tree that has that page as its
  /// only shard.
  void ForEachPage(TreeView const& tree, std::function<void(TreeView const&)> const& work);
  /// The same for work that reads one bin of each row, and no staged gradients. Here a page keeps
  /// its offset among the device's rows.
  void ForEachPage(std::function<void(ShardView const&)> const& work);

 private:
  /// Starts copying what the GPU lacks of a page.
  void Fetch(std::size_t page, GradientView gradients);
  /// Calls `work` for each page, after starting to fetch the next one.
  void RunPipeline(GradientView gradients, std::function<void(std::size_t page)> const& work);

  Stream& stream_;
  std::vector<ShardView> pages_;
  std::size_t most_rows_ = 0;
  std::size_t offsets_at_ = 0;  ///< Where a sparse page's offsets start in its area of `bins_`.
  bool backwards_ = false;      ///< The direction of the next pass.
  PageAreas bins_;
  PageAreas gradients_;
  std::vector<ShardView> staged_;  ///< Each page, with pointers into its area of `bins_`.
  Buffer<ShardView> staged_on_device_;
  Buffer<std::uint32_t> row_lists_;
  Buffer<std::uint32_t> positions_;
};

}  // namespace shardwood
