// rank:pairwise, rank:ndcg and rank:map, which are LambdaMART with three ways to weight a pair.
//
// In each round, each device sorts its queries by margin (pairs.h), adds up each row's pairs
// (pair_gradients.h), and scales the sums by a factor for each query. With `lambdarank_unbiased`,
// the round also estimates the position bias for the next one.
#include <optional>
#include <utility>
#include <vector>

#include "objective/all_gather.h"
#include "objective/catalogue.h"
#include "objective/labels.h"
#include "objective/pair_gradients.h"
#include "objective/sum.h"
#include "objective/team_sum.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

struct FillDiscount {
  double* discounts;

  SHARDWOOD_HD void operator()(std::size_t i) const { discounts[i] = Discount(i); }
};

struct FindSameLabel {
  std::uint64_t const* keys;
  std::uint32_t const* rows;
  std::uint32_t n_rows;
  SameLabelRange* same_label;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const key = keys[i];
    same_label[rows[i]] = {
        PartitionPoint(0U, n_rows, [&](std::uint32_t j) { return keys[j] < key; }),
        PartitionPoint(0U, n_rows, [&](std::uint32_t j) { return keys[j] <= key; })};
  }
};

/// What one device keeps from round to round, because it does not depend on the margins.
struct DeviceCache {
  // For `SumTopPairs`.
  Buffer<std::uint32_t> top_indices;
  // For `PairSampler`.
  Buffer<std::uint32_t> by_label;
  Buffer<SameLabelRange> same_label;
  // For NDCG's `PairWeighting`.
  Buffer<double> discounts;
  Buffer<double> ideal_dcg;
};

/// The factor for all gradients of a query: its weight, times a factor that all queries have in
/// common. With `by_abs_grad`, it is also multiplied by log2(1 + s) / s, where s is the sum of the
/// query's absolute gradients. That is XGBoost's `lambdarank_normalization` for "topk".
struct FindQueryFactor {
  Query const* queries;
  PairGradient const* pair_sums;
  double common;
  bool by_abs_grad;
  double* factors;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t q) const {
    auto const query = queries[q];
    auto const abs_grad = TeamSum(team, by_abs_grad ? query.Size() : 0, [&](std::size_t i) {
      return pair_sums[query.begin + i][kAbsGrad];
    });
    double const damping = abs_grad > 0 ? Log1p(abs_grad) * std::numbers::log2e / abs_grad : 1;
    if (team.Lane() == 0) factors[q] = common * query.weight * damping;
  }
};

/// Scales the sums, and brings them from sorted order back into the order of the rows.
struct WriteGradient {
  PairView pairs;
  PairGradient const* pair_sums;
  double const* factors;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const& gradient = pair_sums[pairs.sorted_index[row]];
    double const factor = factors[pairs.query_of[row]];
    out[row] = {static_cast<float>(gradient[kGrad] * factor),
                static_cast<float>(gradient[kHess] * factor)};
  }
};

/// Two terms for the row at one input position of a query: the loss of the pairs in which it is the
/// more relevant row, and of those in which it is the less relevant. Each pair's loss is divided by
/// the other row's bias. These are equations 30 and 31 of Unbiased LambdaMART (Hu et al., 2019).
struct LossAtPosition {
  PairView pairs;
  PairSampler sampler;  ///< Its `per_row` is 0 for the pair method "topk".
  std::uint32_t top_k;
  std::uint32_t n_positions;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t position) const {
    auto const query = pairs.queries[q];
    auto const n = std::min(query.Size(), n_positions);
    Terms<2> losses{};
    if (position >= n) return losses;
    auto const own = static_cast<std::uint32_t>(position);
    auto const a = pairs.sorted_index[query.begin + own];
    for (std::uint32_t other = 0; other < n; ++other) {
      auto const b = pairs.sorted_index[query.begin + other];
      bool const better = pairs.gains[a] > pairs.gains[b];
      float const bias = (better ? pairs.irrelevant_bias : pairs.relevant_bias)[b];
      if (pairs.gains[a] == pairs.gains[b] || bias == 0) continue;
      bool const at_top = std::min(a, b) - query.begin < top_k;
      double const times = sampler.per_row == 0
                               ? (at_top ? 1 : 0)
                               : Draws(query, own, other) + Draws(query, other, own);
      if (times == 0) continue;
      float const gap = pairs.margins[a] - pairs.margins[b];
      (better ? losses[0] : losses[1]) += times * SoftPlus(better ? gap : -gap) *
                                          pairs.Weight(pairs.DividesByGap(query), a, b) / bias;
    }
    return losses;
  }

  /// How often the row at input position `from` draws the row at `to`.
  [[nodiscard]] SHARDWOOD_HD double Draws(Query const& query, std::uint32_t from,
                                          std::uint32_t to) const {
    double count = 0;
    sampler.ForEachPartner(query, from,
                           [&](std::uint32_t row) { count += row == query.begin + to ? 1 : 0; });
    return count;
  }
};

class RankingLoss final : public Loss {
 public:
  RankingLoss(SwapMetric metric, LossParameters parameters)
      : metric_{metric}, parameters_{std::move(parameters)} {}

  PositionBias* Bias() override { return parameters_.unbiased ? &bias_ : nullptr; }

  void CommitRound() override {
    if (parameters_.unbiased) bias_ = next_bias_;
  }

 private:
  [[nodiscard]] bool TakesQueryWeights() const override { return true; }
  [[nodiscard]] bool ExpGain() const {
    return metric_ == SwapMetric::kNdcg && parameters_.ndcg_exp_gain;
  }
  [[nodiscard]] std::uint32_t BiasedPositions() const {
    return static_cast<std::uint32_t>(next_bias_.relevant.size());
  }

  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    if (metric_ == SwapMetric::kMap) {
      CheckBinaryLabels(comm, fields, "map");
    } else {
      CheckGainLabels(comm, fields, ExpGain());
    }
    cached_layout_ = nullptr;
    return 1;
  }

  /// The gradients of a pair cancel, so a Newton step from zero stays there.
  std::vector<float> EstimateIntercept(Communicator&, Fields const&) override { return {0}; }

  void QueueGradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                     RandomKey round, Gradients* out) override {
    // Layouts also differ if they have other streams on the same devices. The cache is rebuilt then
    // too, because its buffers belong to their streams.
    bool const stale = !cached_layout_ || *cached_layout_ != *fields.layout;
    if (!comm.AllConfirm(!stale)) BuildCache(comm, fields);
    auto& devices = fields.layout->Devices();
    bool const gathers = queries_->IsGathered();
    auto gathered = gathers ? Gradients{queries_->GetLayout(), 1} : Gradients{};
    auto const query_labels = queries_->InLayout(comm, fields.labels);
    auto const query_margins = queries_->InLayout(comm, margins);
    if (parameters_.unbiased) StartBias();
    auto const step = [&](int rank, Stream& stream, Summation<2> const* losses) {
      QueueOn(rank, stream, query_margins->On(rank), query_labels->On(rank),
              round.For(Purpose::kRankingPairs), (gathers ? gathered : *out).On(rank), losses);
    };
    if (parameters_.unbiased) {
      UpdateBias(SumOverDevices<2>(
          comm, devices, std::min(BiasedPositions(), longest_query_),
          [&](int rank, Summation<2> const& sum) { step(rank, sum.stream, &sum); }));
    } else {
      devices.Run([&](int rank, Stream& stream) { step(rank, stream, nullptr); });
    }
    if (gathers) UploadOwnRows(gathered.ToHost(), out);
  }

  void BuildCache(Communicator& comm, Fields const& fields) {
    NvtxRange const range{"prepare queries"};
    cached_layout_ = nullptr;  // It stays null if anything below throws.
    caches_.clear();
    caches_.resize(fields.layout->Devices().Size());
    queries_.emplace(comm, fields);
    longest_query_ = static_cast<std::uint32_t>(comm.AllReduceMax(queries_->Longest()));
    auto const labels = queries_->InLayout(comm, fields.labels);
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      caches_[rank] = BuildCacheOn(rank, stream, labels->On(rank));
    });
    cached_layout_ = fields.layout;
  }

  [[nodiscard]] DeviceCache BuildCacheOn(int rank, Stream& stream, float const* labels) const {
    auto const& local = queries_->On(rank);
    auto by_label = local.Sort(stream, labels);
    DeviceCache cache;
    if (metric_ == SwapMetric::kNdcg) {
      cache.discounts = {stream, longest_query_};
      ForEach(stream, cache.discounts.Size(), FillDiscount{cache.discounts.Data()});
      cache.ideal_dcg =
          local.Dcg(stream, by_label, labels, parameters_.TopK(), parameters_.ndcg_exp_gain);
    }
    if (parameters_.sampled_pairs) {
      cache.same_label = {stream, local.Rows()};
      ForEach(stream, local.Rows(),
              FindSameLabel{by_label.keys.Data(), by_label.rows.Data(),
                            static_cast<std::uint32_t>(local.Rows()), cache.same_label.Data()});
      cache.by_label = std::move(by_label.rows);
      return cache;
    }
    std::vector<std::uint32_t> top_indices;
    for (auto const& query : local.on_host) {
      for (std::uint32_t i = 0; i < std::min(query.Size(), parameters_.TopK()); ++i) {
        top_indices.push_back(query.begin + i);
      }
    }
    cache.top_indices = {stream, top_indices};
    return cache;
  }

  /// Queues one device's gradients. If `losses` is set, it also gets the terms for `UpdateBias`.
  void QueueOn(int rank, Stream& stream, float const* margins, float const* labels, RandomKey key,
               GradientPair* out, Summation<2> const* losses) const {
    auto const& local = queries_->On(rank);
    auto const& cache = caches_[rank];
    auto const n_rows = local.Rows();
    PairTable const table{stream,
                          local,
                          margins,
                          labels,
                          {metric_, ExpGain(), parameters_.score_normalization,
                           cache.discounts.Data(), cache.ideal_dcg.Data()},
                          next_bias_};
    auto const& pairs = table.View();
    PairSampler const sampler{key, parameters_.sampled_pairs ? parameters_.num_pair_per_sample : 0,
                              cache.by_label.Data(), cache.same_label.Data()};
    Buffer<PairGradient> const pair_sums{stream, n_rows};
    if (parameters_.sampled_pairs) {
      SumSampledPairs(stream, pairs, sampler, pair_sums.Span());
    } else {
      SumTopPairs(stream, pairs, parameters_.TopK(), cache.top_indices.Span(), pair_sums.Span());
    }

    Buffer<double> const factors{stream, local.queries.Size()};
    bool const by_draws = parameters_.normalization && parameters_.sampled_pairs;
    double const common = 1 / (queries_->MeanWeight() * (by_draws ? sampler.per_row : 1));
    ForEachTeam(stream, factors.Size(),
                FindQueryFactor{pairs.queries, pair_sums.Data(), common,
                                parameters_.normalization && !by_draws, factors.Data()},
                local.Grain());
    ForEach(stream, n_rows, WriteGradient{pairs, pair_sums.Data(), factors.Data(), out});
    if (losses != nullptr && queries_->AddsToSums()) {
      losses->Add(factors.Size(),
                  LossAtPosition{pairs, sampler, parameters_.TopK(), BiasedPositions()});
    }
  }

  /// A round changes only `next_bias_`, so that it can be repeated or dropped until `CommitRound`.
  /// In the first round, every position has a bias of 1.
  void StartBias() {
    constexpr std::uint32_t kSampledPositions = 32;
    next_bias_ = bias_;
    auto const n = parameters_.sampled_pairs ? std::min(longest_query_, kSampledPositions)
                                             : parameters_.TopK();
    if (next_bias_.relevant.empty()) next_bias_.relevant.assign(n, 1);
    next_bias_.irrelevant.resize(next_bias_.relevant.size(), 1);
  }

  /// A position's new bias is its loss over that of the first position, to the power
  /// 1 / (1 + `lambdarank_bias_norm`).
  void UpdateBias(std::vector<Terms<2>> losses) {
    losses.resize(next_bias_.relevant.size());
    for (std::size_t side = 0; side < 2; ++side) {
      if (losses[0][side] < kVanishing) continue;
      auto& bias = side == 0 ? next_bias_.relevant : next_bias_.irrelevant;
      for (std::size_t i = 0; i < bias.size(); ++i) {
        bias[i] = static_cast<float>(
            Exp(Log(losses[i][side] / losses[0][side]) / (1 + parameters_.bias_norm)));
      }
    }
  }

  SwapMetric metric_;
  LossParameters parameters_;
  LayoutPtr cached_layout_;  ///< What `queries_` and `caches_` were built for. Null: stale.
  std::optional<Queries> queries_;
  std::uint32_t longest_query_ = 0;  ///< Over all workers.
  std::vector<DeviceCache> caches_;
  PositionBias bias_;
  PositionBias next_bias_;
};

}  // namespace

std::unique_ptr<Loss> MakePairwiseRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kNone, parameters);
}

std::unique_ptr<Loss> MakeNdcgRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kNdcg, parameters);
}

std::unique_ptr<Loss> MakeMapRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kMap, parameters);
}

}  // namespace shardwood
