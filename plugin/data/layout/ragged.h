#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "data/layout/layout.h"
#include "data/layout/reshard.h"
#include "runtime/buffer.h"

namespace shardwood {

/// Like `Column`, for rows that each hold their own number of items.
template <typename T>
class Ragged {
 public:
  /// The items before each global row, and then their total.
  using Starts = std::shared_ptr<std::vector<std::uint64_t> const>;

  Ragged() = default;
  /// Uninitialised.
  Ragged(LayoutPtr layout, Starts starts)
      : layout_{std::move(layout)}, starts_{std::move(starts)}, offsets_{MakeOffsets(*layout_)} {
    for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
      items_.emplace_back(layout_->Devices().At(rank), SizeOn(rank) * sizeof(T), Contents::kRows);
    }
  }

  explicit operator bool() const { return layout_ != nullptr; }
  [[nodiscard]] Starts const& GlobalStarts() const { return starts_; }
  [[nodiscard]] std::size_t SizeOn(int rank) const {
    std::size_t size = 0;
    for (auto const& shard : layout_->ShardsOn(rank)) size += SizeOf(shard);
    return size;
  }
  /// The rank's row r holds `Items(rank)[Offsets(rank)[r]]` up to the next row's. Null if absent.
  [[nodiscard]] std::uint64_t const* Offsets(int rank) const {
    return layout_ ? offsets_[rank].Data() : nullptr;
  }
  [[nodiscard]] T* Items(int rank) const {
    return layout_ ? reinterpret_cast<T*>(items_[rank].Data()) : nullptr;
  }

  /// `items` holds the global items from number `first` on.
  void Upload(std::span<T const> items, std::size_t first) {
    layout_->Devices().Run([&](int rank, Stream& stream) {
      std::size_t local = 0;
      for (auto const& shard : layout_->ShardsOn(rank)) {
        std::size_t const start = (*starts_)[shard.begin];
        auto const begin = std::max(start, first);
        auto const end = std::min(start + SizeOf(shard), first + items.size());
        if (begin < end) {
          stream.Upload(Items(rank) + local + (begin - start), &items[begin - first],
                        (end - begin) * sizeof(T));
        }
        local += SizeOf(shard);
      }
    });
  }

  /// Moves the rows. On failure they stay as they were.
  void Reshard(LayoutPtr const& layout) {
    if (!layout_ || *layout_ == *layout) return;
    auto offsets = MakeOffsets(*layout);
    MoveRows(
        *layout_, *layout, [&](std::size_t row) { return (*starts_)[row] * sizeof(T); }, 1,
        &items_);
    offsets_ = std::move(offsets);
    layout_ = layout;
  }

 private:
  [[nodiscard]] std::size_t SizeOf(Shard const& shard) const {
    return (*starts_)[shard.end] - (*starts_)[shard.begin];
  }

  [[nodiscard]] std::vector<Buffer<std::uint64_t>> MakeOffsets(Layout const& layout) const {
    std::vector<Buffer<std::uint64_t>> result(layout.Devices().Size());
    layout.Devices().Run([&](int rank, Stream& stream) {
      std::vector<std::uint64_t> offsets{0};
      offsets.reserve(layout.RowsOn(rank) + 1);
      for (auto const& shard : layout.ShardsOn(rank)) {
        for (auto row = shard.begin; row < shard.end; ++row) {
          offsets.push_back(offsets.back() + (*starts_)[row + 1] - (*starts_)[row]);
        }
      }
      result[rank] = {stream, std::span<std::uint64_t const>{offsets}, Contents::kRows};
    });
    return result;
  }

  LayoutPtr layout_;
  Starts starts_;
  std::vector<Buffer<std::uint64_t>> offsets_;
  std::vector<Buffer<std::byte>> items_;
};

}  // namespace shardwood
