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

void PageAreas::Load(std::size_t page, std::function<void(std::byte*)> const& fetch) {
  if (Holds(page)) return;
  auto& held = held_[page % held_.size()];
  held = kNoPage;  // If `fetch` throws, the area may hold parts of two pages.
  fetch(Of(page));
  held = page;
}

PagePipeline::PagePipeline(Stream& stream, std::vector<ShardView> shards, std::uint32_t n_targets,
                           std::size_t room)
    : stream_{stream}, pages_{std::move(shards)} {
  constexpr std::size_t kAlignment = 256;  // That of CUDA's own allocations.
  for (auto const& page : pages_) {
    most_rows_ = std::max<std::size_t>(most_rows_, page.n_rows);
    offsets_at_ = std::max(offsets_at_, RoundUp(CellsOf(page).size(), kAlignment));
  }
  bool const sparse = pages_.front().bins.format == BinFormat::kSparse;
  auto const offset_bytes = sparse ? (most_rows_ + 1) * sizeof(std::uint64_t) : 0;
  auto const bin_bytes = RoundUp(offsets_at_ + offset_bytes, kAlignment);
  auto const gradient_bytes = RoundUp(most_rows_ * n_targets * sizeof(GradientPair), kAlignment);

  // Bins come first, because their copies serve every pass. Those of gradients must be made again
  // for each tree, and do not serve its leaves.
  auto const fewest = std::min<std::size_t>(2, pages_.size());
  room -=
      std::min(room, fewest * (bin_bytes + gradient_bytes) + most_rows_ * sizeof(std::uint32_t));
  auto const take_areas = [&](std::size_t bytes) {
    auto const more = std::min(pages_.size() - fewest, room / std::max<std::size_t>(bytes, 1));
    room -= more * bytes;
    return PageAreas{stream, fewest + more, bytes};
  };
  row_lists_ = {stream, most_rows_};
  bins_ = take_areas(bin_bytes);
  gradients_ = take_areas(gradient_bytes);
  auto const n_rows = pages_.back().offset + pages_.back().n_rows;
  if (n_rows * sizeof(std::uint32_t) <= room) positions_ = {stream, n_rows};

  staged_ = pages_;
  for (std::size_t page = 0; page < staged_.size(); ++page) {
    auto const* const area = bins_.Of(page);
    auto& bins = staged_[page].bins;
    staged_[page].offset = 0;
    bins.rows = bins.features = area;
    if (!sparse) continue;
    // The offsets are copied unchanged, so shift the pointer to make the first land on the copy.
    bins.entries = reinterpret_cast<std::uint32_t const*>(area) - bins.offsets[0];
    bins.offsets = reinterpret_cast<std::uint64_t const*>(area + offsets_at_);
  }
  staged_on_device_ = {stream, std::span<ShardView const>{staged_}};
}

void PagePipeline::Fetch(std::size_t page, GradientView gradients) {
  auto const& shard = pages_[page];
  auto const fetch = [&](void* to, std::span<std::byte const> from) {
    stream_.Prefetch(to, from.data(), from.size());
    AddStat(Stat::kBytesStreamed, static_cast<std::int64_t>(from.size()));
  };
  bins_.Load(page, [&](std::byte* area) {
    fetch(area, CellsOf(shard));
    if (shard.bins.format != BinFormat::kSparse) return;
    fetch(area + offsets_at_,
          std::as_bytes(std::span{shard.bins.offsets, shard.n_rows + std::size_t{1}}));
  });
  if (gradients.n_targets == 0) return;
  gradients_.Load(page, [&](std::byte* area) {
    for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
      fetch(area + target * most_rows_ * sizeof(GradientPair),
            std::as_bytes(std::span{gradients.Of(target) + shard.offset, shard.n_rows}));
    }
  });
}

void PagePipeline::RunPipeline(GradientView gradients,
                               std::function<void(std::size_t)> const& work) {
  bool const backwards = std::exchange(backwards_, !backwards_);
  auto const page_at = [&](std::size_t turn) {
    return backwards ? pages_.size() - 1 - turn : turn;
  };
  try {
    // Each join makes kernels wait for the copies so far, and copies for the kernels so far. So a
    // copy runs beside the work on the page before it only, which has other areas.
    stream_.JoinPrefetches();
    Fetch(page_at(0), gradients);
    for (std::size_t turn = 0; turn < pages_.size(); ++turn) {
      stream_.JoinPrefetches();
      if (turn + 1 < pages_.size()) Fetch(page_at(turn + 1), gradients);
      work(page_at(turn));
    }
  } catch (...) {
    // The areas are freed on the main stream, which must first wait for copies into them.
    stream_.JoinPrefetches();
    throw;
  }
}

void PagePipeline::ForEachPage(std::function<void(ShardView const&)> const& work) {
  auto const work_on_copy = [&](std::size_t page) {
    work({staged_[page].bins, pages_[page].offset, pages_[page].n_rows});
  };
  // Where rows have more cells than this, reading the one cell from host memory is quicker than
  // copying the whole row.
  constexpr std::uint32_t kLongRow = 128;
  if (auto const& bins = pages_.front().bins;
      bins.format == BinFormat::kSparse || bins.stride <= kLongRow) {
    return RunPipeline({}, work_on_copy);
  }
  for (std::size_t page = 0; page < pages_.size(); ++page) {
    if (bins_.Holds(page)) {
      work_on_copy(page);
    } else {
      work(pages_[page]);
    }
  }
}

void PagePipeline::ForEachPage(TreeView const& tree,
                               std::function<void(TreeView const&)> const& work) {
  auto view = tree;
  view.n_shards = 1;
  view.row_lists = row_lists_.Data();
  view.gradients.pitch = most_rows_;
  RunPipeline(tree.gradients, [&](std::size_t page) {
    view.shards = staged_on_device_.Data() + page;
    view.most_rows = pages_[page].n_rows;
    view.gradients.pairs = reinterpret_cast<GradientPair const*>(gradients_.Of(page));
    view.positions = tree.positions + pages_[page].offset;
    view.ranges = tree.ranges + page;
    work(view);
  });
}

}  // namespace shardwood
