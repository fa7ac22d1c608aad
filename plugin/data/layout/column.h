// An array with the same number of values for each row, spread over the devices as a layout says.
// Labels, gradients, margins and dense bins are all stored in one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "data/layout/layout.h"
#include "data/layout/reshard.h"
#include "data/layout/stream_handover.h"
#include "runtime/buffer.h"

namespace shardwood {

/// Each rank has one buffer, which holds [plane][row][width] values. A plane is a whole array over
/// the rows, such as the gradients of one output. A column that was made without arguments is
/// absent, and converts to false.
template <typename T>
class Column {
 public:
  Column() = default;
  /// Uninitialised.
  Column(LayoutPtr layout, std::size_t width, std::size_t planes = 1)
      : layout_{std::move(layout)}, width_{width}, planes_{planes} {
    for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
      parts_.emplace_back(layout_->Devices().At(rank),
                          layout_->RowsOn(rank) * width * planes * sizeof(T), Contents::kRows);
    }
  }

  /// From [row of this process][width] values. Absent if `width` is 0.
  static Column FromHost(LayoutPtr const& layout, std::span<T const> values, std::size_t width) {
    if (width == 0) return {};
    Column column{layout, width};
    column.Upload(values);
    return column;
  }

  explicit operator bool() const { return layout_ != nullptr; }
  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  [[nodiscard]] std::size_t Width() const { return width_; }
  [[nodiscard]] std::size_t Planes() const { return planes_; }

  /// All rows of a rank, whose stream must be current. Null if the column is absent.
  [[nodiscard]] T* On(int rank, std::size_t plane = 0) const {
    if (!layout_) return nullptr;
    return reinterpret_cast<T*>(parts_[rank].Data()) + plane * layout_->RowsOn(rank) * width_;
  }
  [[nodiscard]] T* On(Shard const& shard, std::size_t plane = 0) const {
    return layout_ ? On(shard.rank, plane) + shard.offset * width_ : nullptr;
  }

  /// Keeps this column if it has that shape, and otherwise makes an uninitialised one.
  void Reserve(LayoutPtr const& layout, std::size_t width, std::size_t planes = 1) {
    if (layout_ && *layout_ == *layout && width_ == width && planes_ == planes) return;
    *this = {};
    *this = Column{layout, width, planes};
  }

  /// `values` holds [row of this process][width] values of one plane, from `first_row` on.
  void Upload(std::span<T const> values, std::size_t plane = 0, std::size_t first_row = 0) {
    auto const last_row = first_row + values.size() / width_;
    layout_->Devices().Run([&](int rank, Stream& stream) {
      for (auto const& shard : layout_->ShardsOn(rank)) {
        auto const begin = std::max(shard.begin, first_row);
        auto const end = std::min(shard.end, last_row);
        if (begin >= end) continue;
        stream.Upload(On(shard, plane) + (begin - shard.begin) * width_,
                      &values[(begin - first_row) * width_], (end - begin) * width_ * sizeof(T));
      }
    });
  }

  /// Fills [row of this process][width] values from one plane. Waits for the devices.
  void Download(std::span<T> values, std::size_t plane = 0) const {
    layout_->Devices().Run([&](int rank, Stream& stream) {
      for (auto const& shard : layout_->ShardsOn(rank)) {
        stream.Download(values.data() + shard.begin * width_, On(shard, plane),
                        shard.Size() * width_ * sizeof(T));
      }
    });
  }
  [[nodiscard]] std::vector<T> ToHost(std::size_t plane = 0) const {
    std::vector<T> values(layout_->Rows() * width_);
    Download(values, plane);
    return values;
  }

  /// Moves the rows. On failure the column stays as it was.
  void Reshard(LayoutPtr const& layout) {
    if (!layout_ || *layout_ == *layout) return;
    auto const row_bytes = width_ * sizeof(T);
    MoveRows(*layout_, *layout, [&](std::size_t row) { return row * row_bytes; }, planes_, &parts_);
    layout_ = layout;
  }

  /// Changes streams without moving the rows. On failure the column stays as it was.
  void HandOver(StreamHandover& handover) {
    layout_ = handover.NewLayout(layout_);
    if (layout_) SetStreams(*layout_, &parts_);
  }

 private:
  LayoutPtr layout_;
  std::size_t width_ = 0;
  std::size_t planes_ = 0;
  std::vector<Buffer<std::byte>> parts_;  ///< One a rank.
};

}  // namespace shardwood
