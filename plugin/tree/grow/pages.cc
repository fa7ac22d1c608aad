#include "tree/grow/pages.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/stats.h"

namespace shardwood {
namespace {

std::span<std::byte const> CellsOf(ShardView const& page) {
  auto const& bins = page.bins;
  if (bins.format == BinFormat::kSparse) {
    return std::as_bytes(
        std::span{bins.entries + bins.offsets[0], bins.entries + bins.offsets[page.n_rows]});
  }
  std::size_t const cell = bins.format == BinFormat::kBytes ? 1 : 2;
  return {static_cast<std::byte const*>(bins.rows), cell * bins.stride * page.n_rows};
}

}  // namespace

PagePipeline::PagePipeline(Stream& stream, std::vector<ShardView> shards)
    : stream_{stream}, pages_{std::move(shards)} {
  std::size_t most_bytes = 0;
  for (auto const& page : pages_) {
    most_rows_ = std::max<std::size_t>(most_rows_, page.n_rows);
    most_bytes = std::max(most_bytes, CellsOf(page).size());
  }
  bool const sparse = pages_.front().bins.format == BinFormat::kSparse;
  for (auto& area : areas_) area = {{stream, most_bytes}, {stream, sparse ? most_rows_ + 1 : 0}};
  row_lists_ = {stream, most_rows_};

  staged_ = pages_;
  for (std::size_t page = 0; page < staged_.size(); ++page) {
    auto const& area = areas_[page % 2];
    auto& bins = staged_[page].bins;
    staged_[page].offset = 0;
    bins.rows = bins.features = area.cells.Data();
    if (!sparse) continue;
    // The offsets are copied unchanged, so shift the pointer to make the first land on the copy.
    bins.entries = reinterpret_cast<std::uint32_t const*>(area.cells.Data()) - bins.offsets[0];
    bins.offsets = area.offsets.Data();
  }
  staged_on_device_ = {stream, std::span<ShardView const>{staged_}};
}

void PagePipeline::Fetch(std::size_t page, GradientView gradients) {
  auto const& area = areas_[page % 2];
  auto const& shard = pages_[page];
  auto const fetch = [&](void* to, std::span<std::byte const> from) {
    stream_.Prefetch(to, from.data(), from.size());
    AddStat(Stat::kBytesStreamed, static_cast<std::int64_t>(from.size()));
  };
  fetch(area.cells.Data(), CellsOf(shard));
  if (area.offsets.Size() > 0) {
    fetch(area.offsets.Data(),
          std::as_bytes(std::span{shard.bins.offsets, shard.n_rows + std::size_t{1}}));
  }
  for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
    fetch(area.gradients.Data() + target * most_rows_,
          std::as_bytes(std::span{gradients.Of(target) + shard.offset, shard.n_rows}));
  }
}

void PagePipeline::RunPipeline(GradientView gradients,
                               std::function<void(std::size_t)> const& work) {
  try {
    stream_.JoinPrefetches();
    Fetch(0, gradients);
    for (std::size_t page = 0; page < pages_.size(); ++page) {
      stream_.JoinPrefetches();
      if (page + 1 < pages_.size()) Fetch(page + 1, gradients);
      work(page);
    }
  } catch (...) {
    // The staging areas are freed on the main stream, which must first wait for copies into them.
    stream_.JoinPrefetches();
    throw;
  }
}

void PagePipeline::ForEachPage(std::function<void(ShardView const&)> const& work) {
  // Where rows have more cells than this, reading the one cell from host memory is quicker than
  // copying the whole row.
  constexpr std::uint32_t kLongRow = 128;
  if (auto const& bins = pages_.front().bins;
      bins.format != BinFormat::kSparse && bins.stride > kLongRow) {
    std::ranges::for_each(pages_, work);
    return;
  }
  RunPipeline({}, [&](std::size_t page) {
    work({staged_[page].bins, pages_[page].offset, pages_[page].n_rows});
  });
}

void PagePipeline::ForEachPage(TreeView const& tree,
                               std::function<void(TreeView const&)> const& work) {
  for (auto& area : areas_) area.gradients.Reserve(stream_, most_rows_ * tree.gradients.n_targets);
  auto view = tree;
  view.n_shards = 1;
  view.row_lists = row_lists_.Data();
  view.gradients.pitch = most_rows_;
  RunPipeline(tree.gradients, [&](std::size_t page) {
    view.shards = staged_on_device_.Data() + page;
    view.most_rows = pages_[page].n_rows;
    view.gradients.pairs = areas_[page % 2].gradients.Data();
    view.positions = tree.positions + pages_[page].offset;
    view.ranges = tree.ranges + page;
    work(view);
  });
}

}  // namespace shardwood
