#include "data/matrix.h"

#include <utility>

#include "data/sketch.h"
#include "runtime/stats.h"

namespace shardwood {

ShardedMatrix::~ShardedMatrix() {
  bool const held_memory = raw_ || bins_ || fields_.version != 0;
  fields_ = {};
  raw_.reset();
  bins_.reset();
  if (held_memory) TrimDevices();
}

void ShardedMatrix::Reshard(LayoutPtr const& layout) {
  if (settled_ && *layout_ == *layout) return;
  bool const moves = raw_ || bins_ || fields_.version != 0;
  settled_ = false;
  if (bins_) bins_->Reshard(layout);
  if (raw_) raw_->Reshard(layout);
  fields_.Reshard(layout);
  layout_ = layout;
  settled_ = true;
  if (moves) {
    AddStat(Stat::kReshards);
    TrimDevices();
  }
}

void ShardedMatrix::UpdateFields(HostFields const& host, FieldHashes const& hashes) {
  fields_.Update(layout_, host, hashes);
}

void ShardedMatrix::DropOtherVariant(RowSource const& source) {
  if (std::exchange(variant_, source.Variant()) == source.Variant()) return;
  raw_.reset();
  bins_.reset();
}

RawMatrix const& ShardedMatrix::Raw(RowSource const& source) {
  DropOtherVariant(source);
  if (!raw_) raw_.emplace(layout_, source);
  return *raw_;
}

BinnedMatrix const& ShardedMatrix::Bins(RowSource const& source, int max_bin) {
  DropOtherVariant(source);
  if (bins_ && max_bin_ == max_bin) return *bins_;
  auto const given = source.OwnCuts(max_bin);
  bins_.reset();
  {
    // Training needs only the bins, so the values do not stay.
    auto const raw = raw_ ? *std::exchange(raw_, std::nullopt) : RawMatrix{layout_, source};
    bins_.emplace(raw, Sketch(raw, fields_.weights, source.Categorical(), max_bin, given));
  }
  max_bin_ = max_bin;
  if (given.Features() == 0) AddStat(Stat::kSketches);
  TrimDevices();
  return *bins_;
}

}  // namespace shardwood
