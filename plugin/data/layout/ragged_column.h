// An array with a different number of items for each row, as a CSR matrix has, spread over the
// devices as a layout says. Sparse values and sparse bins are stored in one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "data/layout/layout.h"
#include "data/layout/reshard.h"
#include "data/layout/stream_handover.h"
#include "runtime/buffer.h"

namespace shardwood {

/// Each rank has the items of its rows back to back, and the offset of each row's first item. Like
/// a `Column`, it is absent if it was made without arguments.
template <typename T>
class RaggedColumn {
 public:
  /// For each row of this process, how many items precede it, and then their total: CSR's indptr.
  /// It stays in host memory, and does not depend on the layout.
  using Starts = std::shared_ptr<std::vector<std::uint64_t> const>;

  RaggedColumn() = default;
  /// Uninitialised.
  RaggedColumn(LayoutPtr layout, Starts starts)
      : layout_{std::move(layout)}, starts_{std::move(starts)}, offsets_{MakeOffsets(*layout_)} {
    for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
      items_.emplace_back(layout_->Devices().At(rank), SizeOn(rank) * sizeof(T), Contents::kRows);
    }
  }

  explicit operator bool() const { return layout_ != nullptr; }
  [[nodiscard]] Starts const& RowStarts() const { return starts_; }
  /// How many items the rank has.
  [[nodiscard]] std::size_t SizeOn(int rank) const {
    std::size_t size = 0;
    for (auto const& shard : layout_->ShardsOn(rank)) size += SizeOf(shard);
    return size;
  }
  /// The rank's row r has its items from `Offsets(rank)[r]` up to `Offsets(rank)[r + 1]`. The
  /// rank's stream must be current. Both functions return null if the column is absent.
  [[nodiscard]] std::uint64_t const* Offsets(int rank) const {
    return layout_ ? offsets_[rank].Data() : nullptr;
  }
  [[nodiscard]] T* Items(int rank) const {
    return layout_ ? reinterpret_cast<T*>(items_[rank].Data()) : nullptr;
  }

  /// `items` holds consecutive items of this process, from number `first` on.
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

  /// Changes streams without moving the rows. On failure they stay as they were.
  void HandOver(StreamHandover& handover) {
    layout_ = handover.NewLayout(layout_);
    if (!layout_) return;
    SetStreams(*layout_, &offsets_);
    SetStreams(*layout_, &items_);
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
