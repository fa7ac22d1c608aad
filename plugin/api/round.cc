#include "api/round.h"

#include <utility>

#include "collective/communicator.h"
#include "runtime/device_thread.h"
#include "runtime/nvtx.h"

namespace shardwood::api {

Round::Round(Communicator& comm, Booster* booster, RoundRequest const& request)
    : comm_{comm},
      booster_{*booster},
      call_scope_{booster->state_->BeginCall()},
      objective_{request.objective},
      shards_{booster->state_->Lock(comm, request.matrix)},
      layout_{shards_.Rows()} {
  auto const version = shards_.Matrix()->CurrentFields().version;
  if (comm.IsDistributed()) {
    AgreeOnSettings(request);
  } else if (std::exchange(booster_.trained_version_, 0) == version &&
             GrowUnlessFieldsChanged(request)) {
    return;
  }
  (void)shards_.FreshFields();
  Grow(request, /*may_unlock=*/true);
}

void Round::Commit(int index, int n_trees) {
  log_.Print(index, *layout_);
  booster_.state_->last_round = PlacesOf(*layout_);
  if (margins_ != nullptr) margins_->n_trees = n_trees;
  if (objective_) objective_->CommitRound();
  booster_.trained_version_ = fields_version_;
}

void Round::AgreeOnSettings(RoundRequest const& request) const {
  auto facts = request.describe_settings();
  std::string base_scores;
  for (auto const score : request.model.BaseScores()) base_scores += std::to_string(score) + " ";
  facts.Add("base_score", base_scores);
  facts.Add("outputs", std::to_string(request.model.Outputs()));
  facts.Add(DescribeTreeSettings(booster_.state_->Current()));
  std::string types;
  for (auto const flag : request.rows.Categorical()) types += flag != 0 ? 'c' : 'q';
  facts.Add("feature_types", types);
  // Workers with different settings must not start to exchange histograms, whose sizes may differ.
  if (std::exchange(booster_.compared_settings_, facts) != facts) comm_.StopAssuming();
  facts.Add("rounds so far", std::to_string(request.rounds_so_far));
  facts.Add("num_trees", std::to_string(request.model.Trees()));
  comm_.Agree(facts);
}

/// In a C program, only a hash shows whether the labels have changed. Hashing large ones takes as
/// long as a GPU's round. So the CPU hashes them while the GPUs grow on the assumption that they
/// have not. Returns false if that was wrong, or is not worth trying.
bool Round::GrowUnlessFieldsChanged(RoundRequest const& request) {
  constexpr std::size_t kLargeRows = 100'000;
  auto const& fields = shards_.Matrix()->CurrentFields();
  auto const& devices = shards_.Rows()->Devices();
  if (!devices.IsGpu() || request.matrix.fields.n_rows < kLargeRows || fields.version == 0) {
    return false;
  }
  if (shards_.Matrix()->HostHashes().IsCurrent()) return false;
  // Cuts outlast the round, so they must never come from weights that may be stale.
  if (!shards_.Matrix()->IsBinned(request.rows, booster_.state_->max_bin)) return false;
  // The threads that feed the GPUs must not be crowded out.
  auto const n_threads = CpuThreads() - devices.Size() - 1;
  FieldHashes hashes;
  auto hashing = PostTo(Device::Cpu(), [&] {
    ThreadScope const threads{n_threads};
    hashes = shards_.Matrix()->HostHashes().Of(request.matrix.fields);
  });
  try {
    Grow(request, /*may_unlock=*/false);
    hashing.get();
    return hashes == fields.hashes;
  } catch (...) {
    if (hashing.valid()) hashing.wait();
    if (hashes == fields.hashes) throw;
    return false;
  }
}

void Round::Grow(RoundRequest const& request, bool may_unlock) {
  NvtxRange const range{"round"};
  auto const& state = *booster_.state_;
  auto const& layout = layout_;
  auto const& fields = shards_.Matrix()->CurrentFields();
  auto& gradients = booster_.gradients_;
  fields_version_ = fields.version;
  CheckTrainable(fields);
  log_.EndPhase("shards", *layout);

  margins_ = nullptr;
  if (objective_ || booster_.margins_.Has(shards_.Matrix())) {
    auto const* weights = objective_ ? request.training_weights : request.model.TreeWeights();
    auto& margins = booster_.margins_.UpToDate(shards_, request.rows, request.model, weights,
                                               booster_.predictor_);
    // Dropout settles the new trees' weights only when they are committed.
    if (weights == nullptr && !request.has_dropout) margins_ = &margins;
    if (objective_) {
      gradients.values = {};
      gradients.splits.Reserve(layout, 1, request.model.Outputs());
      objective_->Gradient(comm_, fields, *margins.values, request.trees.key, &gradients.splits);
    }
  }
  if (!objective_) gradients.Upload(request.gradients, layout);
  log_.EndPhase("gradients", *layout);
  auto const& bins = shards_.Matrix()->Bins(comm_, request.rows, state.max_bin);
  log_.EndPhase("bins", *layout);

  if (margins_ != nullptr) margins_->n_trees = -1;
  booster_.builder_.Grow(comm_, request.trees, state.Current(), bins, fields, gradients,
                         margins_ != nullptr ? margins_->values.get() : nullptr,
                         may_unlock ? &shards_ : nullptr);
  log_.EndPhase("trees", *layout);
}

}  // namespace shardwood::api
