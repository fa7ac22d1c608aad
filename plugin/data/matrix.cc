#include "data/matrix.h"

#include <random>
#include <utility>

#include "collective/communicator.h"
#include "data/hash.h"
#include "data/bins/ingest.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"

namespace shardwood {

ShardedMatrix::~ShardedMatrix() {
  bool const held_memory = HoldsMemory();
  fields_ = {};
  raw_.reset();
  bins_.reset();
  kept_.reset();
  if (held_memory) TrimDevices();
}

void ShardedMatrix::Reshard(LayoutPtr const& layout) {
  if (settled_ && *layout_ == *layout) return;
  bool const moves = HoldsMemory();
  settled_ = false;
  request_.reset();
  if (bins_) bins_->Reshard(layout);
  if (kept_) kept_->Reshard(layout);
  if (raw_) raw_->Reshard(layout);
  fields_.Reshard(layout);
  layout_ = layout;
  settled_ = true;
  if (moves) {
    AddStat(Stat::kReshards);
    TrimDevices();
  }
}

void ShardedMatrix::Place(Placement const& placement, HostFields const& host, std::size_t n_columns,
                          Footprint footprint) {
  Request request{placement, footprint, {host.queries.begin(), host.queries.end()}, global_rows_};
  for (auto const which :
       {Switch::kCpuDevices, Switch::kCpuSpills, Switch::kLogicalGpus, Switch::kSharedGpuNccl}) {
    request.switches.push_back(GetSwitch(which));
  }
  if (request_ == request) return;
  footprint.current = bins_ || kept_ ? layout_.get() : nullptr;
  Reshard(shardwood::Place(placement, host.n_rows, n_columns, host.queries, footprint, global_rows_));
  request_ = std::move(request);
}

void ShardedMatrix::DeclareRuns(std::vector<RowRun> runs) {
  declared_ = std::move(runs);
  agreement_ = {};
}

bool ShardedMatrix::AgreeOnRows(std::size_t n_rows, FieldHashes const& hashes) {
  auto& world = *Communicator::Current();
  bool const same_seat = agreement_.rank == world.Rank() && agreement_.size == world.Size();
  auto const id = same_seat && agreement_.hashes == hashes ? agreement_.id : 0;
  auto const largest = world.Largest({id, ~id});
  if (largest[0] != 0 && largest[0] == ~largest[1]) return false;
  auto const last = std::exchange(agreement_, {}).id;
  auto const old = std::exchange(global_rows_, GlobalRowMap::Agree(n_rows, declared_));
  // The cuts stand only if these very matrices made them together.
  auto const same = world.Largest({last, ~last, old != global_rows_ || !same_seat || !bins_});
  if (same[0] == 0 || same[0] != ~same[1] || same[2] != 0) bins_.reset();
  return true;
}

void ShardedMatrix::AgreeOnFields(FieldHashes const& hashes) {
  fields_.Agree();
  std::random_device entropy;
  auto const id = LargestInWorld(std::uniform_int_distribution<std::int64_t>{1}(entropy));
  agreement_ = {id, Communicator::Current()->Rank(), Communicator::Current()->Size(), hashes};
}

void ShardedMatrix::StandAlone() {
  if (global_rows_ == GlobalRowMap{}) return;
  global_rows_ = {};
  agreement_ = {};
  fields_ = {};
  bins_.reset();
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

void ShardedMatrix::CheckFitsKept(RowSource const& source, int max_bin) const {
  if (max_bin != max_bin_) {
    Fail("max_bin is ", max_bin, ", but this ShardedDMatrix was binned with max_bin=", max_bin_,
         " and keeps no values. Give both the same max_bin, or use a DMatrix.");
  }
  if (source.Categorical() != kept_->Summary().categorical) {
    Fail("feature_types has changed which features are categorical since this ShardedDMatrix was ",
         "binned. Pass feature_types to its constructor.");
  }
}

BinnedMatrix const& ShardedMatrix::Bins(RowSource const& source, int max_bin) {
  DropOtherVariant(source);
  if (kept_) CheckFitsKept(source, max_bin);
  bool const ready = bins_ ? max_bin_ == max_bin : kept_ && !source.Recodes();
  Communicator::Words words{ready ? 0 : 1, kept_hash_, ~kept_hash_};
  if (Communicator::Current() != nullptr) words = Communicator::Current()->Largest(words);
  if (words[1] != ~words[2]) {
    Fail("The workers' matrices have different cuts. Let all workers build their ShardedDMatrix ",
         "together, inside the communicator.");
  }
  if (words[0] == 0) return bins_ ? *bins_ : *kept_;
  auto const given = source.OwnCuts(max_bin);
  bins_.reset();
  raw_.reset();  // Training needs only the bins.
  bins_.emplace(Ingest(layout_, source, fields_.weights, max_bin, given));
  max_bin_ = max_bin;
  TrimDevices();
  return *bins_;
}

void ShardedMatrix::Keep(RowSource const& source, int max_bin, Cuts const& given) {
  auto const& summary =
      kept_.emplace(Ingest(layout_, source, fields_.weights, max_bin, given)).Summary();
  max_bin_ = max_bin;
  kept_hash_ = static_cast<std::int64_t>(HashOf(std::span{summary.cuts.values}) +
                                         3 * HashOf(std::span{summary.has_missing}));
  TrimDevices();
}

}  // namespace shardwood
