#include "data/matrix.h"

#include <utility>

#include "data/bins/ingest.h"
#include "data/hash.h"
#include "data/layout/stream_handover.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"

namespace shardwood {

ShardedMatrix::~ShardedMatrix() {
  bool const held_memory = HoldsMemory();
  try {
    AwaitReaders();
  } catch (std::exception const&) {  // NOLINT(bugprone-empty-catch)
    // CUDA is unloading or broken, or this is a forked child. Nothing is reading then.
  }
  fields_ = {};
  raw_.reset();
  bins_.reset();
  permanent_bins_.reset();
  kept_.reset();
  if (held_memory) Trim();
}

void ShardedMatrix::Trim() const noexcept {
  if (layout_) layout_->Devices().GetContext().Trim();
}

void ShardedMatrix::AwaitReaders() {
  std::scoped_lock const no_pins{pins_};
  for (auto* const reader : readers_) {
    for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
      auto& own = layout_->Devices().At(rank);
      own.WaitFor(reader->On(own.GetDevice()));
    }
  }
  readers_.clear();
}

void ShardedMatrix::Change(std::function<void()> const& write) {
  AwaitReaders();
  is_settled_ = false;
  write();
  for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
    layout_->Devices().At(rank).Synchronize();
  }
  is_settled_ = all_moved_;
}

void ShardedMatrix::HandOver(ExecutionContext& context) {
  if (is_settled_ && &layout_->Devices().GetContext() != &context) {
    readers_.insert(&layout_->Devices().GetContext());
  }
  // Each part is asked, even if `layout_` is on this context already: after a failure, the parts
  // may be on several layouts and contexts. `layout_` comes first, so that parts on an equal layout
  // share its new pointer, and so that a matrix whose parts have all moved changes all or nothing.
  StreamHandover handover{context, !is_settled_};
  layout_ = handover.NewLayout(layout_);
  if (bins_) bins_->HandOver(handover);
  if (permanent_bins_) permanent_bins_->HandOver(handover);
  if (raw_) raw_->HandOver(handover);
  if (kept_) kept_->HandOver(handover);
  fields_.HandOver(handover);
}

LayoutPtr ShardedMatrix::ValueRowsFor(LayoutPtr const& layout) const {
  if (!values_on_host_) return layout;
  return shardwood::Place(layout->Devices().GetContext(), {.n_gpus = 0}, layout->Rows(), 0);
}

void ShardedMatrix::Reshard(LayoutPtr const& layout) {
  HandOver(layout->Devices().GetContext());
  auto const value_rows = ValueRowsFor(layout);
  if (all_moved_ && *layout_ == *layout && (!kept_ || *kept_->Rows() == *value_rows)) return;
  NvtxRange const range{"reshard"};
  bool const moves = HoldsMemory();
  Change([&] {
    all_moved_ = false;
    request_.reset();
    if (raw_ && raw_->ReadsBins()) raw_.reset();
    if (kept_) kept_->Reshard(value_rows);  // First, because it may make room for the rest.
    if (bins_) bins_->Reshard(layout);
    if (permanent_bins_) permanent_bins_->Reshard(layout);
    if (raw_) raw_->Reshard(layout);
    fields_.Reshard(layout);
    layout_ = layout;
    all_moved_ = true;
  });
  if (moves) {
    AddStat(Stat::kReshards);
    Trim();
  }
}

void ShardedMatrix::Place(ExecutionContext& context, Placement const& placement,
                          HostFields const& host, std::size_t n_columns, Footprint footprint) {
  Request request{placement,
                  AllowedDevices::Of(placement),
                  footprint,
                  {host.queries.begin(), host.queries.end()},
                  global_rows_};
  HandOver(context);
  if (request_ == request) return;
  footprint.current = bins_ || permanent_bins_ ? layout_.get() : nullptr;
  footprint.value_bytes = value_bytes_;
  footprint.current_values = kept_ ? kept_->Rows().get() : nullptr;
  auto from_home = placement;
  from_home.first_gpu = home_gpu_.value_or(0);
  auto const choose_layout = [&](bool with_values) {
    footprint.with_values = with_values;
    return shardwood::Place(context, from_home, host.n_rows, n_columns, host.queries, footprint,
                            global_rows_);
  };
  auto const layout = choose_layout(true);
  request_.reset();
  values_on_host_ = value_bytes_ > 0 && layout->Devices().Spills();
  Reshard(values_on_host_ ? choose_layout(false) : layout);
  request_ = std::move(request);
}

void ShardedMatrix::Keep(RawMatrix values) {
  Change([&] { kept_.emplace(std::move(values)); });
}

void ShardedMatrix::StayWith(RowSource const& source) {
  source.ForEachChunk([&](Chunk const& chunk) {
    if (!home_gpu_ && chunk.reader != nullptr) home_gpu_ = chunk.reader->Ordinal();
  });
}

void ShardedMatrix::DeclareGlobalRows(std::vector<RowRun> runs) {
  declared_runs_ = std::move(runs);
  agreement_ = {};
}

bool ShardedMatrix::AgreeOnRows(Communicator& comm, std::size_t n_rows, FieldHashes const& hashes) {
  // Usually all workers still have the same agreement, and none has changed a field since.
  bool const same_rank = agreement_.rank == comm.Rank() && agreement_.size == comm.Size();
  auto const valid_id = same_rank && agreement_.hashes == hashes ? agreement_.id : 0;
  if (comm.AllConfirm(valid_id != 0, valid_id)) return false;

  AwaitReaders();
  auto const last_id = std::exchange(agreement_, {}).id;
  auto const old_rows =
      std::exchange(global_rows_, GlobalRowMap::Agree(comm, n_rows, declared_runs_));
  // The cuts come from the rows of all workers. So the bins stay valid only if these same matrices
  // made them together, and every worker still has its bins and its place among the rows.
  auto const last = comm.Compare(last_id, old_rows != global_rows_ || !same_rank || !bins_);
  if (last_id == 0 || !last.all_equal || last.any_flagged) bins_.reset();
  return true;
}

void ShardedMatrix::AgreeOnFields(Communicator& comm, FieldHashes const& hashes) {
  fields_.Agree(comm);
  agreement_ = {comm.NewSharedId(), comm.Rank(), comm.Size(), hashes};
}

void ShardedMatrix::ForgetOtherWorkers() {
  if (global_rows_ == GlobalRowMap{}) return;
  AwaitReaders();
  global_rows_ = {};
  agreement_ = {};
  fields_ = {};
  bins_.reset();
}

void ShardedMatrix::UpdateFields(HostFields const& host, FieldHashes const& hashes) {
  if (fields_.version != 0 && fields_.hashes == hashes) return;
  Change([&] { fields_.Update(layout_, host, hashes); });
}

void ShardedMatrix::DropIfEncodingChanged(RowSource const& source) {
  auto const hash = source.EncodingHash();
  if (encoding_hash_ == hash) return;
  AwaitReaders();
  encoding_hash_ = hash;
  raw_.reset();
  bins_.reset();
}

RawMatrix const& ShardedMatrix::Raw(RowSource const& source) {
  DropIfEncodingChanged(source);
  if (kept_ && !source.Recodes() && *kept_->Rows() == *layout_) return *kept_;
  if (raw_) return *raw_;
  bool const has_codes = !kept_ && permanent_bins_ && permanent_bins_->ByRow();
  Change(
      [&] { has_codes ? raw_.emplace(*permanent_bins_, source) : raw_.emplace(layout_, source); });
  return *raw_;
}

void ShardedMatrix::CheckPermanentBinsFit(RowSource const& source, int max_bin) const {
  if (max_bin != max_bin_) {
    // Usually only one of the two was given a max_bin, so the advice is for the other.
    bool const booster_has_default = max_bin == Footprint{}.max_bin;
    Fail("Inconsistent `max_bin`: the booster's ", booster_has_default ? "default " : "",
         "max_bin is ", max_bin, ", but this ShardedDMatrix was binned with ", max_bin_,
         " and keeps no values. Give the ", booster_has_default ? "booster" : "ShardedDMatrix",
         " max_bin=", booster_has_default ? max_bin_ : max_bin, " too, or use a DMatrix.");
  }
  if (source.Categorical() != permanent_bins_->Summary().categorical) {
    Fail("feature_types has changed which features are categorical since this ShardedDMatrix was ",
         "binned. Pass feature_types to its constructor.");
  }
}

bool ShardedMatrix::IsBinned(RowSource const& source, int max_bin) const {
  if (bins_ && source.EncodingHash() == encoding_hash_) return max_bin_ == max_bin;
  // Permanent bins serve as they are, unless the model has other codes for the categories. Then
  // they are decoded, and binned a second time into `bins_`.
  return permanent_bins_ && !source.Recodes();
}

BinnedMatrix const& ShardedMatrix::Bins(Communicator& comm, RowSource const& source, int max_bin,
                                        Cuts const& given) {
  DropIfEncodingChanged(source);
  if (permanent_bins_) CheckPermanentBinsFit(source, max_bin);
  // Binning is a collective, so if one worker needs it, all must take part.
  if (comm.AllConfirm(IsBinned(source, max_bin), permanent_hash_)) {
    return bins_ ? *bins_ : *permanent_bins_;
  }
  if (!comm.Compare(permanent_hash_).all_equal) {
    Fail("The workers' matrices have different cuts. Let all workers build their ShardedDMatrix ",
         "together, inside the communicator.");
  }
  auto const cuts = given.Features() > 0 ? given : source.ExistingCuts(max_bin);
  Change([&] {
    bins_.reset();
    raw_.reset();  // Training needs only the bins.
    bins_.emplace(Ingest(comm, layout_, source, fields_.weights, max_bin, cuts));
    max_bin_ = max_bin;
  });
  Trim();
  return *bins_;
}

void ShardedMatrix::BinPermanently(Communicator& comm, RowSource const& source, int max_bin,
                                   Cuts const& given) {
  Change([&] {
    permanent_bins_.emplace(Ingest(comm, layout_, source, fields_.weights, max_bin, given));
  });
  max_bin_ = max_bin;
  auto const& summary = permanent_bins_->Summary();
  permanent_hash_ = static_cast<std::int64_t>(HashOf(std::span{summary.cuts.values}) +
                                              3 * HashOf(std::span{summary.has_missing}));
  Trim();
}

}  // namespace shardwood
